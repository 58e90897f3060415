//! The limits of GitHub Releases.

use crate::support::github::{Asset, LIMIT};

use crate::support::store::{Kind, Store};

#[test]
#[ignore = "needs gpg and jq"]
fn each_limit_is_named_before_any_upload() {
    let sandbox = super::three_releases();
    let store = Store::github(&sandbox, true);
    let Kind::GitHub(github) = &store.kind else { unreachable!() };
    let uploads = || github.state().log.drain(..).filter(|line| line.contains("?name=")).count();
    github.state().has_long_pages = true;

    github.state().has_no_commit = true;
    for line in [
        "preflight tiny --to STORE",
        "publish dist/tiny/v1 --to STORE",
        "apt dist --out STORE --key old.secret",
    ] {
        store.run(line).exits(2).says("has no commit").never_says("revision");
    }
    github.state().has_no_commit = false;
    store.run("preflight tiny --to STORE").exits(0).says("to be built");
    assert!(github.state().releases.is_empty() && uploads() == 0);

    store.run("apt dist/tiny/v1 --out STORE --key old.secret").exits(0);
    let filler = (0..LIMIT).map(|number| {
        (
            format!("{number}"),
            Asset { id: 1 << 20 | number as u64, state: "uploaded", bytes: Vec::new() },
        )
    });
    uploads();
    let used = github.state().releases[0].assets.len();
    github.state().releases[0].assets.extend(filler.take(LIMIT - used - 2));
    store.run("apt dist --out STORE --key old.secret").exits(2).says("--keep");
    assert_eq!(uploads(), 0);

    store.run("publish dist/tiny/v1 --to STORE").exits(0);
    (0..LIMIT).for_each(|number| github.state().add_release(&format!("other-{number}")));
    store.run("publish dist/tiny/v1 --to STORE").exits(0).says("already");
    store.run("publish dist/tiny/v2 --to STORE").exits(0).says("only the newest 1000");
    assert_eq!([store.install("--tag v1"), store.install("")], ["v1", "v2"]);

    github.state().clear();
    sandbox.fake_jobs("", "--out unsigned").exits(0);
    sandbox.sh(r#"cp -r unsigned/tiny/v3 large; cd large; rm SHA256SUMS*; seq 1000 | xargs touch
        jq --arg empty "$(sha256sum <1 | cut -c -64)" '.reports += [range(1000) | { name: "\(. + 1)", size: 0, sha256: $empty }]' manifest.json >../new
        mv ../new manifest.json; sums=$(sha256sum *); echo "$sums" >SHA256SUMS"#);
    uploads();
    store.run("publish large --to STORE").exits(1).says("allows at most 1000");
    assert_eq!(uploads(), 0);
}
