//! A folder store behind nginx, which lists no folders and hides those that start with a dot.

use std::net::{TcpListener, TcpStream};

use crate::engine::{release_revision, with_large_runtime};
use crate::support::project::RECIPE;
use crate::support::{Daemon, Sandbox, eventually};

/// Serves the sandbox on loopback, and returns its address.
fn serve(sandbox: &Sandbox) -> (Daemon, String) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let root = &sandbox.root;
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let folders = folders.map(|kind| format!("{kind}_temp_path \"{root}/nginx\";")).concat();
    sandbox.write(
        "nginx.conf",
        format!(
            r#"user nobody nogroup; daemon off; master_process off; pid "{root}/nginx.pid"; events {{}}
            http {{ access_log off; {folders}
                server {{ listen {address}; root "{root}"; location ~ /\. {{ deny all; }} }} }}"#
        ),
    );
    let mut nginx = sandbox.program(super::program(sandbox, "nginx", "nginx"));
    nginx.args(["-e", "stderr", "-p", root.as_str(), "-c"]).arg(sandbox.path("nginx.conf"));
    let daemon = Daemon(nginx.spawn().unwrap());
    eventually("nginx listens", || TcpStream::connect(address).is_ok());
    (daemon, format!("http://{address}"))
}

#[test]
#[ignore = "needs micromamba, CMake and gpg"]
fn install_reads_a_folder_store_through_nginx() {
    let sandbox = with_large_runtime();
    sandbox.edit(RECIPE, "package = \"tiny-engine\"", "");
    sandbox.make_key("acme");
    sandbox.make_key("other");
    sandbox.write("the store/notes/private/plans.txt", "");
    let (_nginx, address) = serve(&sandbox);
    let url = format!("'{address}/the store'");
    let publish = |revision| {
        let folder = release_revision(&sandbox, revision);
        sandbox.run("release tiny --key acme.secret").exits(0);
        sandbox.run(&format!("publish {folder} --to 'dir:the store'")).exits(0);
    };
    let install = |key: &str| {
        sandbox.run(&format!("install tiny --from {url} --into app --key {key}.public --json"))
    };
    let downloaded = || install("acme").exits(0).json()["downloaded"].as_u64().unwrap();

    publish(1);
    assert!(!sandbox.read("the store/crossdock-store.json").contains("plans"));
    install("other").exits(1);
    assert!(downloaded() > 8 << 20);
    publish(2);
    sandbox.run("status app").exits(0).says("update available");
    assert!((1..1 << 17).contains(&downloaded()));
    assert!(sandbox.sh("app/tiny-cli").contains("revision 2"));
    sandbox.run("store withdraw 'dir:the store' tiny v1.0-r2 --reason Garbage").exits(0);
    sandbox.run("status app").exits(1).says("Garbage");

    // A store that an earlier version wrote has no index.
    sandbox.sh("rm 'the store/crossdock-store.json'");
    install("acme").exits(2).says("`store index`");
    sandbox.run("store index 'the store'").exits(0);
    assert_eq!(install("acme").exits(0).json()["tag"], "v1.0");

    sandbox.sh("rm -r app cache; printf '?' | dd bs=1 seek=99 conv=notrunc of=\"$(ls the*/tiny/v1.0/*.tar.gz)\"");
    assert_ne!(install("acme").code, Some(0));
    assert!(!sandbox.path("app").exists());
    let unpublished = release_revision(&sandbox, 3);
    sandbox.run("release tiny --key acme.secret").exits(0);
    sandbox.run(&format!("publish {unpublished} --to {url}")).exits(2).says("can only be read");
    let with_password = address.replace("//", "//jo:secret@");
    sandbox
        .run(&format!("install tiny --from {with_password} --into app"))
        .exits(2)
        .says("cannot have a name");
}
