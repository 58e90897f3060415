//! Every kind of member is audited or called unsupported, and a sound archive is never damaged.

use crate::support::Sandbox;

const TAR: &str = "tar --owner=0 --group=0";

#[test]
#[ignore = "needs bsdtar, zip and zstd"]
fn what_real_tools_write_is_read_or_called_unsupported() {
    let sandbox = Sandbox::bundle();
    sandbox.sh(
        "touch \"$(printf 'b/caf\\351')\" \"$(printf 'b/caf\\350')\"; cp -r b PKG; cp -r b BZh9",
    );
    let pad = "dd ibs=10240 obs=10240 conv=sync iflag=fullblock status=none";
    for (name, script) in [
        ("a.tgz", format!("{TAR} -cz b | {pad}")),
        ("a.tgz", format!("{TAR} -c b >t; head -c 999 t | gzip; tail -c +1000 t | gzip")),
        ("a.tar.xz", format!("{TAR} -cJ b | {pad}")),
        ("a.tar.zst", format!("{TAR} -c b | zstd | {pad}")),
        ("a.tar.zst", format!("{TAR} -c b | pzstd -q")),
        ("a.tar", format!("{TAR} -c PKG")),
        ("a.tar", format!("{TAR} -c BZh9")),
        ("a.tar", format!("{TAR} --format=v7 -c b")),
        ("a.tar", format!("{TAR} --format=pax --pax-option=comment=hello -c b")),
        ("a.zip", "zip -qry - b | cat".to_owned()),
        ("a.zip", "zip -qry -fz z.zip b; cat z.zip; rm z.zip".to_owned()),
    ] {
        sandbox.sh(&format!("({script}) >{name}"));
        sandbox.is_sound(name);
    }
    for (name, script, cause) in [
        ("a.tar.zst", format!("{TAR} -c b | zstd --long=31"), "memory"),
        ("a.tar.gz", "bsdtar --lzma -cf - b".to_owned(), "lzma"),
        ("a.tar", format!("{TAR} -c b; {TAR} -c PKG"), "follow the end"),
        ("a.tar", format!("{TAR} -c --incremental b"), "unknown tar member type 'D'"),
        ("a.tar", format!("{TAR} --format=pax --pax-option=uid=7 -c b"), "global header"),
        ("a.zip", "zip -qr -Z bzip2 - b".to_owned(), "compressed with"),
        ("a.zip", "zip -qr -P secret - b".to_owned(), "encrypted"),
    ] {
        sandbox.sh(&format!("({script}) >{name}"));
        sandbox.run(&format!("audit {name}")).exits(2).says("unsupported").says(cause);
    }
}

#[test]
#[ignore = "needs bsdtar"]
fn a_sparse_program_is_audited() {
    let sandbox = Sandbox::bundle();
    let source = "const char holes[1 << 20] = {1}; int base_init(void); int main(void) { return base_init(); }";
    sandbox.compile("dense", source, "b/libbase.so.0");
    sandbox.sh("cp --sparse=always dense b/program");
    for pack in [
        &format!("{TAR} -S --format=pax -cf a.tar b"),
        &format!("{TAR} -S --format=gnu -cf a.tar b"),
        "bsdtar --uid 0 --gid 0 -cf a.tar b",
    ] {
        sandbox.sh(&format!("{pack}; test $(stat -c %s a.tar) -lt 500000"));
        let errors = sandbox.findings("a.tar", "error");
        assert!(errors.len() == 1 && errors[0]["path"] == "program", "{pack}: {errors:?}");
    }
    sandbox.sh(&format!("{TAR} -S --format=pax --sparse-version=0.1 -cf a.tar b"));
    sandbox.run("audit a.tar").exits(2).says("old format for sparse files");
}

#[test]
fn a_name_that_comes_twice_in_a_zip_hides_nothing() {
    let sandbox = Sandbox::bundle();
    sandbox.write("b/servez", "");
    sandbox.run("pack b --out b.zip").exits(0);
    let zip = std::fs::read(sandbox.path("b.zip")).unwrap();
    let name = regex::bytes::Regex::new("servez").unwrap();
    sandbox.write("b.zip", name.replace_all(&zip, b"server"));
    let errors = sandbox.findings("b.zip", "error");
    assert!(
        errors.iter().any(|error| error["message"].to_string().contains("twice")),
        "{errors:?}"
    );
}
