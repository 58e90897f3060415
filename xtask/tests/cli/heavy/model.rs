#[test]
#[ignore = "needs gpg and apt"]
fn apt_installs_after_each_step_of_a_long_life_of_a_store() {
    for (seed, kind) in [(10, "folder"), (11, "s3"), (12, "github")] {
        crate::channel::model::run(kind, seed, 120, true);
    }
}
