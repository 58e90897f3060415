//! What is signed stays signed.

use crate::support::s3::S3;
use crate::support::store::{Kind, Store};
use crate::support::{Ran, Sandbox};

fn fingerprint(sandbox: &Sandbox, key: &str) -> String {
    sandbox.sh(&format!(
        "mkdir -p -m700 gnupg; gpg --homedir gnupg --with-colons --show-keys {key}.public | grep -m1 ^fpr | cut -d: -f10"
    ))
}

#[test]
#[ignore = "needs gpg"]
fn a_release_carries_its_key_also_after_it_is_signed_again() {
    let sandbox = super::three_releases();
    let store = Store::new(&sandbox, Kind::Folder);
    let [old, new] = ["old", "new"].map(|key| fingerprint(&sandbox, key));
    store.run("publish dist/tiny/v1 --to STORE").exits(0);
    sandbox.run("verify store0/tiny/v1").exits(0).says(&old);
    store.run("store sign STORE tiny --key new.secret --signed-by old.public").exits(0);
    sandbox.run("verify store0/tiny/v1").exits(0).says(&new).never_says(&old);

    let install = |options: &str| {
        let mut command = store.command(&format!("install tiny --from STORE {options}"));
        Ran::of(command.env("GNUPGHOME", sandbox.path("gnupg")))
    };
    install(&format!("--into pinned --key {old}")).exits(1).says("no valid signature");
    install(&format!("--into pinned --key {new}")).exits(0);
    install("--into app").exits(0).says(&new);
    store.run("publish dist/tiny/v2 --to STORE").exits(0);
    install("--into app").exits(1).says("no valid signature");
    install("--into app --skip-signature").exits(1).says("no valid signature");

    for harm in ["cp ../v1/SHA256SUMS.asc .", "rm SHA256SUMS.asc"] {
        sandbox.sh(&format!("cd store0/tiny/v2; {harm}"));
        sandbox.run("verify store0/tiny/v2").exits(1).says("no valid signature");
        install("--into fresh").exits(1).says("no valid signature");
    }
    let mut without_gpg = store.command("install tiny --from STORE --into fresh --tag v1");
    Ran::of(without_gpg.env("PATH", "/nowhere")).exits(2).says("--skip-signature");
    Ran::of(without_gpg.arg("--skip-signature")).exits(0);
}

#[test]
#[ignore = "needs gpg"]
fn an_unsigned_release_gets_into_no_signed_store_and_no_signature_unless_it_is_named() {
    let (sandbox, s3) = (super::three_releases(), S3::start());
    sandbox.fake_release("v4", "");
    let store = Store::s3(&sandbox, &s3);
    store.run("publish dist/tiny/v1 --to STORE").exits(0);
    store.run("publish dist/tiny/v4 --to STORE").exits(1).says("--key");
    store.run("preflight tiny --to STORE").exits(1).says("not signed");

    s3.objects().remove("store0/tiny/v1/SHA256SUMS.asc").unwrap();
    store.run("store sign STORE tiny --key new.secret").exits(1).says("--unsigned v1");
    store.run("store sign STORE tiny --key new.secret --unsigned v1").exits(0);
    assert_eq!(store.install("--key new.public"), "v1");
}

#[test]
#[ignore = "needs gpg"]
fn an_old_release_does_not_bring_a_dropped_key_back() {
    let sandbox = super::three_releases();
    let store = Store::new(&sandbox, Kind::Folder);
    for (tag, keys) in [("v1", "--key old.secret --key new.secret"), ("v2", "--key new.secret")] {
        sandbox.fake_release(tag, keys);
        store.run(&format!("publish dist/tiny/{tag} --to STORE")).exits(0);
    }
    // As an editor of Windows saves it.
    sandbox.sh("sed 's/$/\\r/' old.public | iconv -t UTF-16 >windows.public");
    assert_eq!(store.install("--key windows.public --tag v1"), "v1");
    assert_eq!([store.install(""), store.install("--tag v1")], ["v2", "v1"]);
    store.run("publish dist/tiny/v3 --to STORE").exits(0);
    store.run("install tiny --from STORE --into app").exits(1).says("no valid signature");
}

#[test]
#[ignore = "needs gpg"]
fn a_key_that_has_expired_can_be_extended_or_left_behind() {
    let sandbox = Sandbox::fake();
    let store = Store::new(&sandbox, Kind::Folder);
    sandbox.make_key("new");
    sandbox.sh(r#"mkdir -m700 home; export GNUPGHOME="$PWD/home"; trap 'gpgconf --kill all' EXIT
        at() { time=$1; shift; gpg --batch --passphrase '' --faked-system-time "$time" "$@"; }
        at 20200101T000000 --quick-generate-key old ed25519 sign 1y
        gpg --armor --export >expired.public
        at 20200601T000000 --quick-set-expire "$(gpg --with-colons -k | grep -m1 ^fpr | cut -d: -f10)" never
        gpg --armor --export-secret-keys >old.secret"#);
    sandbox.fake_release("v1", "--key old.secret");
    store.run("publish dist --to STORE").exits(0);
    assert_eq!(store.install("--key expired.public"), "v1");
    store.run("store sign STORE tiny --key new.secret --signed-by expired.public").exits(0);
}

#[test]
#[ignore = "needs gpg"]
fn a_change_of_keys_covers_every_suite() {
    let sandbox = super::three_releases();
    sandbox.edit(crate::support::project::PINS, "\"release\"", "\"nightly\"");
    sandbox.fake_jobs("", "--out nightly").exits(0);
    for (out, release) in [("repo", "repo/dists/release"), ("dir:store", "store/apt-release")] {
        let apt = |options: &str| sandbox.run(&format!("apt --out {out} {options}"));
        apt("dist nightly --key old.secret").exits(0);
        apt("nightly --key old.secret --key new.secret").exits(0);
        apt("nightly --key new.secret").exits(0);
        let said = sandbox.try_sh(&format!(
            "gpg --no-options --dearmor <new.public >new.gpg; gpgv --keyring ./new.gpg {release}/InRelease"
        ));
        said.exits(0).says("new@example.org");
    }
    sandbox.run("apt --out repo --key new.secret --keep 1").exits(2).says("--channel");
    sandbox
        .run("apt --out repo --key new.secret --keep 1 --channel relaese")
        .exits(2)
        .says("`release`");
    sandbox.run("apt --out rpeo --key new.secret --keep 1 --channel release").exits(2);
    assert!(!sandbox.path("rpeo").exists());
}
