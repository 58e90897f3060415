use crate::support::Sandbox;
use crate::support::project::{PINS, RECIPE};
use crate::support::s3::S3;
use crate::support::store::{Kind, Store};

/// The real apt, for arm64, with all its state in `client/`.
const APT: &str = r#"mkdir -p client/lists/partial client/archives/partial client/sources client/apt.conf.d client/preferences.d
touch client/status; cp repo/*.sources client/sources
cat >client/conf <<END
Dir::Etc "$PWD/client"; Dir::Etc::sourceparts "sources"; Dir::State "$PWD/client"; Dir::State::status "$PWD/client/status";
Dir::Cache "$PWD/client"; APT::Architecture "arm64"; APT::Architectures { "arm64"; }; APT::Sandbox::User "root";
APT::Update::Error-Mode "any";
END
export APT_CONFIG="$PWD/client/conf"; apt-get update >&2"#;

#[test]
#[ignore = "needs apt and gpg"]
fn apt_reads_both_layouts_and_older_packages_stay() {
    let sandbox = Sandbox::fake();
    sandbox.edit(RECIPE, "amd64", "arm64");
    sandbox.make_key("ours");
    sandbox.fake_release("v1.0", "");
    sandbox.revise();
    sandbox.fake_release("v1.0", "");
    sandbox.write("upstream/text", "changed");
    sandbox.fake_jobs("", "--out changed").exits(0);
    sandbox.edit(PINS, "channel = \"release\"", "channel = \"mirror\"");
    sandbox.fake_jobs("", "--out mirror").exits(0);

    for layout in ["", "--flat"] {
        let add = |folder: &str| {
            sandbox.run(&format!("apt {folder} --out repo --key ours.secret {layout}"))
        };
        sandbox.sh("rm -rf repo client");
        add("dist/tiny/v1.0").exits(0);
        add("dist/tiny/v1.0-r2").exits(0);
        add("dist").exits(0).never_says("Adding");
        add("changed").exits(1).says("tiny-engine 1.0-2 arm64 was already published");
        add("--remove tiny-engine=1.0-2").exits(0);
        add("changed --restore").exits(1).says("tiny-engine 1.0-2 arm64 was already published");
        add("dist").exits(0).says("--restore").never_says("Adding");
        sandbox.sh("cp -r repo before");
        add("dist --restore").exits(0).says("Adding");
        let versions = sandbox.try_sh(&format!("{APT}; apt-cache madison tiny-engine; cd client; apt-get download -q tiny-engine=1.0-1")).exits(0);
        versions.says("1.0-2").never_says("W:");
        sandbox.sh("cmp client/*.deb dist/tiny/v1.0/*.deb");
        if layout.is_empty() {
            // A reader that fetched the signed file just before the update.
            sandbox.sh("rm -r client; cp before/dists/release/*Release* repo/dists/release");
            sandbox
                .try_sh(&format!("{APT}; apt-cache madison tiny-engine"))
                .exits(0)
                .says("1.0-1")
                .never_says("1.0-2");
            add("dist").exits(1).says("restore the repository");
            add("mirror").exits(0).says("crossdock-mirror.sources");
            sandbox
                .run("apt dist --out repo --key ours.secret --flat")
                .exits(2)
                .says("other layout");
        } else {
            add("mirror").exits(1).says("one channel");
            assert_eq!(sandbox.sh("find repo -mindepth 1 -type d"), "");
        }
    }
}

#[test]
#[ignore = "needs gpg"]
fn a_key_that_debian_13_refuses_signs_nothing() {
    let sandbox = Sandbox::fake();
    sandbox.fake_release("v1.0", "");
    for options in [
        "--quick-generate-key old dsa2048",
        "--cert-digest-algo SHA1 --allow-weak-key-signatures --quick-generate-key old rsa2048",
    ] {
        sandbox.sh(&format!(
            r#"export GNUPGHOME="$(mktemp -d)"; trap 'gpgconf --kill all; rm -rf "$GNUPGHOME"' EXIT
            gpg --batch --passphrase '' {options}; gpg --export-secret-keys >old"#
        ));
        sandbox.run("apt dist --out repo --key old").exits(2).says("Debian 13 would refuse");
    }
}

#[test]
#[ignore = "needs gpg"]
fn a_damaged_repository_is_an_error_and_never_a_fresh_start() {
    let sandbox = crate::channel::three_releases();
    for (out, indexes) in [
        ("repo", "repo/dists/release"),
        ("flat --flat", "flat"),
        ("dir:store", "store/apt-release"),
    ] {
        let add =
            |tag: &str| sandbox.run(&format!("apt dist/tiny/{tag} --out {out} --key old.secret"));
        add("v1").exits(0);
        sandbox.sh(&format!("rm -rf first whole; cp -a {indexes} first"));
        add("v2").exits(0);
        sandbox.sh(&format!("cp -a {indexes} whole"));
        for harm in [
            "rm *Release*",
            "rm -r $(ls | grep -v 'deb$')",
            "truncate -s 99 InRelease",
            "rm -rf main Packages*",
            "cp \"$OLDPWD\"/first/*Release* .",
        ] {
            sandbox.sh(&format!("cp -a whole/. {indexes}; cd {indexes}; {harm}"));
            add("v3").exits(1).says("restore the repository");
        }
    }
}

#[test]
#[ignore = "needs gpg"]
fn an_index_is_signed_only_if_what_it_needs_of_ours_is_there() {
    let sandbox = Sandbox::fake();
    sandbox.make_key("ours");
    sandbox.edit(RECIPE, "[deb]", "[deb]\nruntime-package = true");
    for (tag, runtime) in [("v1", "a"), ("v2", "b"), ("v3", "a")] {
        sandbox.write("upstream/runtime", runtime);
        sandbox.fake_release(tag, "");
    }
    let apt = |options: &str| sandbox.run(&format!("apt --out repo --key ours.secret {options}"));
    apt("dist/tiny/v1 dist/tiny/v3").exits(0);
    apt("dist/tiny/v2").exits(1).says("could not install tiny-engine=3-1");
    apt("dist/tiny/v2 dist/tiny/v3").exits(0);

    let needs = "depends = ['tiny-engine (<< 2)']\npackage = 'extra'";
    let extra = sandbox.read(RECIPE).replace("package = \"tiny-engine\"", needs);
    sandbox.write("recipes/extra.toml", extra.replace("}/tiny", "}/extra"));
    sandbox.fake_jobs("extra", "--out extra").exits(0);
    apt("extra").exits(0);
    apt("--keep 2").exits(1).says("could not install extra=3-1");
}

#[test]
#[ignore = "needs gpg"]
fn runs_at_once_lose_no_package_in_any_store() {
    let (sandbox, s3) = (crate::channel::three_releases(), S3::start());
    for store in [
        Store::new(&sandbox, Kind::Folder),
        Store::s3(&sandbox, &s3),
        Store::github(&sandbox, true),
    ] {
        let apt =
            |what: &str| store.run(&format!("apt {what} --out STORE --key old.secret")).exits(0);
        std::thread::scope(|scope| {
            for tag in ["v1", "v2", "v3"] {
                scope.spawn(move || apt(&format!("dist/tiny/{tag}")));
            }
        });
        apt("dist --dry-run").never_says("would be added");
    }
}
