use super::*;

fn shards(mut scene: Scene) -> Scene {
    (1..=3).for_each(|number| _ = scene.fail(number, &format!("unit (shard {number}/3)"), BOOM));
    scene
}

#[test]
fn a_failure_that_moves_between_shards_is_one_cause() {
    assert_eq!(on_and_off(shards), ["fix cause", "fix #1, fix #2, fix #3"]);
}

#[test]
fn a_claim_on_one_shard_owns_the_family() {
    let mut scene = shards(Scene::extended());
    scene.claim_check(api(), "unit (shard 2/3)");
    assert_eq!(scene.tick(), "");
}

#[test]
fn a_pr_that_fails_in_every_shard_counts_once() {
    let mut scene = Scene::extended();
    (1..=3).for_each(|shard| _ = scene.fail(1, &format!("unit {shard}/3"), BOOM));
    assert_eq!(scene.tick(), "fix #1");
}

#[test]
fn a_fix_after_which_another_shard_fails_has_not_helped() {
    let [with, without] = [true, false].map(|extended| {
        let mut scene = Scene::with_rules(extended);
        scene.fail(1, "unit 1/3", BOOM);
        scene.tick();
        scene.push_fix(1, sha(11));
        scene.exit(key(1));
        scene.pass(1);
        scene.fail(1, "unit 2/3", BOOM);
        scene.tick();
        scene.record(1).ladder_index
    });
    assert_eq!((with, without), (1, 0));
}
