//! The slow, sure look: all open pull requests of a repo, and all repos of an owner.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::TimeDelta;
use compact_str::CompactString;

use super::Poller;
use super::known::{Began, Care};
use super::logs::Place;
use super::state::{Interest, KnownOwner, KnownRepo, State};
use crate::engine::Repo;
use crate::fleet::Coverage;
use crate::github::api::Error;
use crate::github::read::{Listing, WantedPull};

/// How often an owner is asked for new repos, and how soon again after a failure.
const RELIST: TimeDelta = TimeDelta::minutes(15);
const RETRY: TimeDelta = TimeDelta::seconds(30);

impl Poller {
    pub(super) async fn sweep(self: &Arc<Self>, mut repo: Repo) {
        let began = self.begin();
        let paging = self.state().repos.get(&repo).map(|known| known.paging.clone());
        let error = match self.reader.listing(&repo, &paging.unwrap_or_default()).await {
            Ok(listing) => {
                if listing.name != repo && !self.rename(&repo, &listing.name) {
                    return;
                }
                repo = listing.name.clone();
                self.follow(listing, began).await
            }
            Err(error) => Some(error),
        };
        let mut state = self.state();
        let Some(known) = state.repos.get_mut(&repo) else { return };
        known.sweeps.running = false;
        match error {
            Some(error) => known.fail(&error, self.now()),
            // Something else failed meanwhile, which this sweep may have come too early to mend.
            None if matches!(known.coverage, Coverage::Unread(_))
                && known.sweeps.wanted_at.is_some() => {}
            None => known.confirm(began.at),
        }
    }

    /// Reads what a listing shows to have changed. Returns the first thing that went wrong.
    async fn follow(self: &Arc<Self>, mut listing: Listing, began: Began) -> Option<Error> {
        let repo = listing.name.clone();
        let (wanted, stale_base) = {
            let mut state = self.state();
            let wanted = take_listing(&mut state, &mut listing, began)?;
            let known = state.repos.get(&repo)?;
            let tip = listing.default_branch.filter(|_| !listing.glances.is_empty());
            let stale = tip.filter(|tip| {
                known
                    .branches
                    .get(&tip.name)
                    .is_none_or(|it| it.is_stale(tip.target, began.at, Care::Exact))
            });
            // What came from the cache may still lack its logs.
            let branches = known.branches.keys().cloned().map(Place::Branch);
            let changed: BTreeSet<_> = wanted.iter().map(|it| it.key.number).collect();
            let prs = known.prs.keys().filter(|number| !changed.contains(number));
            for place in prs.copied().map(Place::Pr).chain(branches).collect::<Vec<_>>() {
                self.request_logs(&mut state, &repo, place);
            }
            (wanted, Vec::from_iter(stale.map(|tip| (repo.clone(), tip.name))))
        };
        let (mut failures, more) =
            tokio::join!(self.update_prs(wanted), self.update_branches(stale_base));
        failures.extend(more);
        if failures.is_empty() {
            failures = self.update_bases(&[repo]).await;
        }
        listing.error.or(failures.into_iter().next().map(|(_, error)| error))
    }

    /// Moves a repo to the name that GitHub gives it. False if it is watched under that name too.
    fn rename(&self, old: &Repo, new: &Repo) -> bool {
        let cached = self.cache.load_repo(new).map(|(_, known)| known);
        let mut state = self.state();
        if !old.as_str().eq_ignore_ascii_case(new.as_str()) {
            state.renames.insert(format!(
                "{old} is now {new}; use the new name in commands, HOLDs and the configuration"
            ));
        }
        let Some(mut known) = state.repos.remove(old) else { return false };
        let there = state.repos.entry(new.clone()).or_default();
        let moves = !there.is_watched();
        if moves {
            known.prs.values_mut().for_each(|pr| pr.unsaved = true);
            *there = match cached.filter(|cached| cached.confirmed_at > known.confirmed_at) {
                Some(cached) => {
                    KnownRepo { interest: known.interest, sweeps: known.sweeps, ..cached }
                }
                None => known,
            };
        }
        state.tidy();
        moves
    }

    pub(super) async fn list_owner(&self, owner: CompactString) {
        let began = self.begin();
        let listed = self.reader.repos_of(&owner).await;
        if let Ok(listed) = &listed {
            self.cache.save_owner(&owner, listed.iter().map(|(repo, _)| repo));
        }
        let list_at = Some(self.now() + if listed.is_ok() { RELIST } else { RETRY });
        let error = match &listed {
            Ok(repos) if repos.is_empty() => Some(format!(
                "{owner} has no repo that the token can see; check the name and its access"
            )),
            Ok(_) => None,
            Err(error) => Some(format!("cannot list the repos of {owner}: {error}")),
        };
        let mut state = self.state();
        state.owners.insert(owner.clone(), KnownOwner { asked: true, list_at, error });
        let Ok(listed) = listed else { return };
        let names: BTreeSet<_> = listed.iter().map(|(repo, _)| repo).collect();
        for (repo, known) in &mut state.repos {
            let unlisted = repo.owner().eq_ignore_ascii_case(&owner) && !names.contains(repo);
            if unlisted && known.interest == Interest::Owned {
                known.interest = Interest::Tracked;
            }
        }
        for (repo, open) in listed {
            let known = state.repos.entry(repo).or_default();
            known.interest = known.interest.max(Interest::Owned);
            // Most repos of an organisation have no open PR, and need no request of their own.
            if open == 0 && known.prs.is_empty() && !known.sweeps.running {
                known.confirm(began.at);
                known.seen_until.get_or_insert(began.at);
                (known.sweeps.last_at, known.sweeps.wanted_at) = (Some(began.at), None);
            }
        }
        state.tidy();
    }
}

/// Returns the PRs that must be read.
fn take_listing(state: &mut State, listing: &mut Listing, began: Began) -> Option<Vec<WantedPull>> {
    let repo = &listing.name;
    let known = state.repos.get_mut(repo)?;
    known.paging = std::mem::take(&mut listing.paging);
    known.merges = listing.merges.take();
    known.seen_until.get_or_insert(began.at);
    if let Some(tip) = &listing.default_branch {
        known.default_branch.clone_from(&tip.name);
    }
    let mut changed = Vec::new();
    for glance in &listing.glances {
        let pr = known.prs.get_mut(&glance.number);
        if pr.is_none_or(|pr| pr.glance(glance, began, Care::Exact)) {
            changed.push((glance.number, Some(glance.mark())));
        }
    }
    if known.coverage == Coverage::Loading {
        state.first_look.1 += changed.len() as u32;
    }
    // Only a whole listing shows that a PR has closed.
    if listing.error.is_none() {
        let open: BTreeSet<_> = listing.glances.iter().map(|glance| glance.number).collect();
        known.prs.retain(|number, pr| {
            let gone = pr.is_open() && !open.contains(number) && pr.order < Some(began.order);
            let reread = gone && state.tracked.contains(&repo.pr(*number));
            changed.extend(reread.then_some((*number, None)));
            !gone || reread
        });
    }
    Some(changed.into_iter().map(|(number, mark)| state.wanted(repo.pr(number), mark)).collect())
}
