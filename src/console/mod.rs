//! The console. It draws an immutable [`Board`], and never waits on the network or the disk.
//!
//! [`App`] turns events into [`Effect`]s and does no I/O; `backstage` and `runner` carry them out.

mod advice;
mod alerts;
mod app;
mod backstage;
mod board;
mod cells;
mod choices;
mod cursor;
mod dialog;
mod draw;
mod input;
pub mod keys;
mod launch;
mod pane;
mod reader;
mod runner;
mod screen;
mod selection;
pub mod theme;

use std::collections::BTreeMap;

use serde::Deserialize;

pub use alerts::Alerts;
pub use app::{App, Effect, Event};
pub use backstage::Job;
pub use board::{Board, Lens};
pub use draw::{Look, draw};
pub use runner::run;
pub use screen::Screen;

use keys::{Action, Clash, Key, Keymap, UserCommand};

/// The `[console]` table.
#[derive(Debug, Clone, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Without one, dark or light as the terminal is.
    pub theme: Option<String>,
    pub ascii: bool,
    pub mouse: bool,
    pub notify: Notify,
    pub keys: BTreeMap<Action, Vec<Key>>,
    pub commands: Vec<UserCommand>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            theme: None,
            ascii: false,
            mouse: true,
            notify: Notify::Bell,
            keys: BTreeMap::new(),
            commands: Vec::new(),
        }
    }
}

impl Settings {
    pub fn keymap(&self) -> Result<Keymap, Clash> {
        Keymap::new(&self.keys, &self.commands)
    }
}

/// How the terminal is told of a new cause or escalation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notify {
    Bell,
    /// A desktop notification in iTerm2, kitty, WezTerm and Ghostty.
    Osc9,
    /// The same in foot and urxvt.
    Osc777,
    Off,
}
