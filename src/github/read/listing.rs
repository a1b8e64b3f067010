//! Lists an owner's repos, and a repo's open pull requests with a glance at each.

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::Reader;
use super::wire::{Glance, Page, Tip, Total};
use crate::engine::{Repo, Time};
use crate::github::api::{Answer, Ask, Error, Kind, literal};

const PAGE: usize = 100;

/// Where the later pages of a listing began. The next listing asks for all of them at once.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Paging(Vec<String>);

pub struct Listing {
    /// What the repo is called now.
    pub name: Repo,
    pub default_branch: Option<Tip>,
    pub merges: Option<Vec<Time>>,
    pub glances: Vec<Glance>,
    pub paging: Paging,
    /// Why some PRs may be missing.
    pub error: Option<Error>,
}

#[derive(Deserialize)]
struct ListingPage {
    name: Repo,
    tip: Option<Tip>,
    merged: Option<Page<Merged>>,
    open: Page<Glance>,
}

#[derive(Deserialize)]
struct Merged {
    at: Option<Time>,
}

type Fetched = Result<(ListingPage, Option<Error>), Error>;

impl Reader {
    pub async fn listing(&self, repo: &Repo, earlier: &Paging) -> Result<Listing, Error> {
        let guesses = join_all(
            earlier
                .0
                .iter()
                .map(|after| async move { (after, self.page(repo, Some(after)).await) }),
        );
        let (first, mut guesses) = tokio::join!(self.page(repo, None), guesses);
        let (mut page, mut error) = first?;
        let merges = page.merged.take().map(|merged| {
            let mut times: Vec<_> = merged.items().filter_map(|pr| pr.at).collect();
            times.sort_by(|a, b| b.cmp(a));
            times
        });
        let (name, default_branch) = (page.name, page.tip);
        let (mut open, mut glances, mut paging) =
            (page.open, Vec::<Glance>::new(), Paging::default());
        loop {
            error = error.or_else(|| open.has_holes().then(Error::partial));
            let next = open.next();
            glances.extend(open.into_items());
            let Some(after) = next else { break };
            if paging.0.contains(&after) {
                error = Some(Error::partial());
                break;
            }
            // A guess leaves no gap if it begins here, or holds the last PR so far and goes on.
            let last = glances.last().map(|pr| pr.number);
            let overlaps = |page: &ListingPage| {
                page.open.items().rev().skip(1).any(|pr| Some(pr.number) == last)
            };
            let fits = |(began, page): &(&String, Fetched)| {
                **began == after || matches!(page, Ok((page, _)) if overlaps(page))
            };
            let fetched = match guesses.iter().rposition(fits) {
                Some(place) => guesses.remove(place).1,
                None => self.page(repo, Some(&after)).await,
            };
            paging.0.push(after);
            match fetched {
                Ok((page, fault)) => (open, error) = (page.open, error.or(fault)),
                Err(fault) => {
                    error = Some(fault);
                    break;
                }
            }
        }
        glances.sort_by_key(|pr| std::cmp::Reverse(pr.number));
        glances.dedup_by_key(|pr| pr.number);
        Ok(Listing { name, default_branch, merges, glances, paging, error })
    }

    /// In the order of creation, pages stay as they are while their PRs are updated.
    async fn page(&self, repo: &Repo, after: Option<&str>) -> Fetched {
        let mut more = String::new();
        if after.is_none() {
            more += "tip: defaultBranchRef { ...Tip }";
            if self.needs.merges {
                more += " merged: pullRequests(states: MERGED, first: 100, \
                         orderBy: {field: UPDATED_AT, direction: DESC}) { nodes { at: mergedAt } }";
            }
        }
        let after = after.map_or("null".into(), literal);
        let (size, mut last_try) = (&self.sizes.listing, false);
        loop {
            let first = size.get().min(PAGE);
            let fields = format!(
                "name: nameWithOwner {more} open: pullRequests(states: OPEN, first: {first}, \
                 after: {after}, orderBy: {{field: CREATED_AT, direction: ASC}}) \
                 {{ pageInfo {{ hasNextPage endCursor }} nodes {{ ...Glance }} }}"
            );
            let answer = self.api.query(&[Ask::of_repo(repo, &fields, first)]).await.pop();
            let answer = answer.unwrap_or_else(|| Answer::Failed(Error::partial()));
            if !answer.is_overloaded() {
                size.grow();
                return answer.parts();
            } else if last_try {
                return answer.parts();
            }
            // Pages smaller than this would cost more than they could save.
            last_try = first <= 25;
            size.halve(first.max(20));
        }
    }

    /// The repos of an owner that are not archived, each with its number of open PRs.
    pub async fn repos_of(&self, owner: &str) -> Result<Vec<(Repo, usize)>, Error> {
        #[derive(Deserialize)]
        struct Owner {
            repositories: Page<Owned>,
        }
        #[derive(Deserialize)]
        struct Owned {
            name: Repo,
            archived: bool,
            open: Total,
        }
        let (mut repos, mut after) = (Vec::new(), "null".to_owned());
        loop {
            let field = format!(
                "repositoryOwner(login: {}) {{ repositories(first: {PAGE}, after: {after}, \
                 ownerAffiliations: [OWNER]) {{ pageInfo {{ hasNextPage endCursor }} nodes {{ \
                 name: nameWithOwner archived: isArchived \
                 open: pullRequests(states: OPEN) {{ totalCount }} }} }} }}",
                literal(owner)
            );
            let found: Option<Owner> = self.api.ask_one(Ask::new(field, PAGE)).await.whole()?;
            let unknown = || {
                Error::new(Kind::NotFound, "there is no such user or organisation; check the name")
            };
            let page = found.ok_or_else(unknown)?.repositories;
            if page.has_holes() {
                return Err(Error::partial());
            }
            let next = page.next().map(|next| literal(&next)).filter(|next| *next != after);
            repos.extend(
                page.into_items()
                    .filter(|it| !it.archived)
                    .map(|it| (it.name, it.open.total_count)),
            );
            match next {
                Some(next) => after = next,
                None => return Ok(repos),
            }
        }
    }
}
