//! A console keeps its snapshot through a heartbeat that only shows the controller alive.

use std::sync::Arc;

use chrono::TimeDelta;
use redwatch::engine::Time;
use redwatch::picture::{Picture, Problem};
use redwatch::sim::fixers::{Act, Exit};
use redwatch::snapshot::{Enforcer, Origin, Sight, Snapshot};

use super::rig::{ALL_POWERS, Rig, minutes};

fn heard(picture: Picture, at: Time) -> Sight {
    let picture = Arc::new(picture);
    let enforcer = Some(Enforcer::new(picture.clone(), at));
    Sight { enforcer, ..Sight::of(picture, Origin::Controller) }
}

/// What a controller with one running fixer has published, a snapshot of it, and a later time.
fn published() -> (Picture, Snapshot, Time) {
    let mut rig = Rig::new(ALL_POWERS, |_, _| Act::new(minutes(30), || Exit::Status(0)));
    rig.incident(5);
    rig.pass(minutes(1));
    let (picture, now) = (Picture::clone(&rig.picture()), rig.clock.clock().now());
    let snapshot = Snapshot::new(heard(picture.clone(), now), Arc::default(), now);
    assert_eq!(snapshot.runs.len(), 1);
    (picture, snapshot, now + TimeDelta::seconds(5))
}

#[test]
fn a_bare_heartbeat_renews_the_age_and_keeps_the_rest() {
    let (mut picture, snapshot, later) = published();
    picture.read_at = Some(later);
    picture.controller.as_mut().unwrap().alive_at = later;
    let confirmed = snapshot.confirmed_by(&heard(picture, later), later).unwrap();
    assert_eq!((confirmed.age(later), confirmed.runs.len()), (Some(TimeDelta::zero()), 1));
    assert_eq!(confirmed.sight.enforcer.unwrap().heard_at, later);
}

#[test]
fn any_other_news_calls_for_a_new_snapshot() {
    let (picture, snapshot, later) = published();
    let changes: [fn(&mut Picture); 5] = [
        |it| _ = it.facts.prs.pop(),
        |it| it.context.insights.clear(),
        |it| it.problems.push(Problem::error("no token")),
        |it| it.controller.as_mut().unwrap().stopped = true,
        |it| {
            let runs = it.controller.as_mut().unwrap().runs.values_mut();
            runs.for_each(|run| run.output.push("a new line".into()));
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut picture = picture.clone();
        change(&mut picture);
        assert!(snapshot.confirmed_by(&heard(picture, later), later).is_none(), "change {number}");
    }
    let away = Sight { problems: vec![Problem::error("no store")], ..heard(picture, later) };
    assert!(snapshot.confirmed_by(&away, later).is_none());
}

#[test]
fn so_does_a_controller_that_falls_silent_or_comes_back() {
    let (picture, snapshot, later) = published();
    let (last, much_later) = (heard(picture.clone(), later), later + minutes(5));
    assert!(snapshot.confirmed_by(&last, much_later).is_none());
    let silent = Snapshot::new(last, Arc::default(), much_later);
    assert!(silent.confirmed_by(&heard(picture, much_later), much_later).is_none());
}
