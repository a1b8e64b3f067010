use chrono::TimeDelta;
use redwatch::clock::{Clock, ManualClock};
use redwatch::engine::{PrState, Time};
use redwatch::sim::{Defect, Job, Proposal, Refusal, World};

#[test]
fn a_rerun_tests_the_old_merge_commit_and_only_an_update_picks_up_a_fix() {
    let world = World::new(Clock::System);
    let repo = world.repo("acme/api");
    world.break_base(&repo, Defect::silent("test"));
    let pr = world.open(&repo, Proposal::new("A change"));
    let head = || world.pull(&pr).unwrap().head.clone();
    world.mend_base(&repo);
    world.rerun(&pr, head().workflow_runs[0].id).unwrap();
    assert_eq!(world.merge(&pr, None), Err(Refusal::NotMergeable));

    let old = head().sha;
    world.update_branch(&pr, Some(old)).unwrap();
    assert_eq!(world.update_branch(&pr, None), Err(Refusal::UpToDate));
    assert_eq!(world.merge(&pr, Some(old)), Err(Refusal::HeadMoved));
    assert_eq!(world.merge(&pr, Some(head().sha)), Ok(()));
}

#[test]
fn checks_finish_on_the_clock_and_an_armed_pr_then_merges() {
    let clock = ManualClock::at(Time::UNIX_EPOCH);
    let world = World::new(clock.clock());
    let repo = world.repo_with("acme/api", Job::usual(TimeDelta::minutes(5)));
    let pr = world.open(&repo, Proposal::new("A change"));
    world.arm(&pr).unwrap();
    clock.advance(TimeDelta::minutes(4));
    assert_eq!(world.pull(&pr).unwrap().state, PrState::Open);
    clock.advance(TimeDelta::minutes(4));
    let pull = world.pull(&pr).unwrap();
    assert_eq!(
        (pull.state, pull.updated_at - pull.created_at),
        (PrState::Merged, TimeDelta::minutes(5))
    );
}

#[test]
fn a_populated_world_has_as_many_prs_as_were_asked_for_and_a_fifth_are_red() {
    let world = World::new(Clock::System);
    world.populate(3, 91, 1);
    let projects = world.projects();
    let pulls = || projects.values().flat_map(|project| project.open_pulls());
    assert_eq!((pulls().count(), pulls().filter(|pull| !pull.head.is_green()).count()), (91, 18));
}
