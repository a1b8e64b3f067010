//! Lets a console in the controller's process share its pictures, and not unpack copies of them.

use std::sync::{Arc, Mutex, PoisonError};

use crate::picture::Picture;
use crate::store::{Store, StoreError};

/// What this controller knows to be the latest picture in the store.
#[derive(Clone, Default)]
pub(super) enum Published {
    /// It leads, and its first picture is on its way.
    NotYet,
    Ours(Arc<Picture>),
    /// It stands by, or the store has failed it.
    #[default]
    Unknown,
}

/// The default is that of no controller, and leaves everything to the store.
#[derive(Clone, Default)]
pub struct Mirror(Arc<Mutex<Published>>);

impl Mirror {
    pub(super) fn set(&self, published: Published) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = published;
    }

    /// What [`Store::latest`] would give.
    pub fn latest(&self, store: &dyn Store) -> Result<Option<Arc<Picture>>, StoreError> {
        let published = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match published {
            Published::NotYet => Ok(None),
            Published::Ours(picture) => Ok(Some(picture)),
            Published::Unknown => store.latest(),
        }
    }
}
