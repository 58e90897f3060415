//! What a launcher starts. The real shell judges each.

use crate::support::Sandbox;
use crate::support::bundle::function;

#[test]
fn a_launcher_needs_the_program_that_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.compile("engine", &function("main", &[]), "");
    sandbox.library("b/lib/libother.so", "", "");
    for body in [
        r#"here=$(dirname "$(readlink -f "$0")"); exec "$here/../lib/engine" "$@""#,
        r#"root=${0%/*/*} # It's the top.
           exec env A=b "${root}"/lib/engine --flag "$@" 2>&1"#,
        r#"cd "`dirname $0`/../lib" && exec ./engine"#,
        r#"DIR="$(CDPATH= cd -- "$(dirname -- "$0")/.." >/dev/null 2>&1 && pwd)"
           if [ "$1" = --help ]; then
             cat <<EOF
Don't worry (it is easy).
EOF
             exit
           fi
           LD_LIBRARY_PATH="$DIR/lib" \
             "$DIR/lib/engine" "$@""#,
        r#"self=$0; while [ -L "$self" ]; do self=$(readlink "$self"); done
           program=$(dirname "$self")/../lib/engine
           exec "$program""#,
    ] {
        sandbox.script("b/bin/start", body);
        sandbox.sh("cp engine b/lib; b/bin/start");
        sandbox.is_sound("b");
        sandbox.try_sh("rm b/lib/engine; b/bin/start").exits(127);
        sandbox.is_broken("b", "launchers", "lib/engine is not there");
    }

    let here = r#"here=$(dirname "$0")"#;
    sandbox.script("b/bin/start", &format!("{here}\nexec sh \"$here/main.sh\""));
    sandbox.is_broken("b", "launchers", "bin/main.sh");
    sandbox.script("b/bin/start", &format!("{here}\ntar -C $here -xf a.tar; exec $here/made"));
    sandbox.is_warned("b", "launchers", "bin/made");
    sandbox.script("b/bin/start", &format!("{here}\nmain() {{ exec $here/engine; }}\nmain \"$@\""));
    sandbox.is_warned("b", "launchers", "bin/engine");
    sandbox.sh("cp engine b/bin");
    for optional in ["[ -x $here/fast ] && exec $here/fast", "exec ${ENGINE:-$here/engine}"] {
        sandbox.script("b/bin/start", &format!("{here}\n{optional}\nexec $here/engine"));
        sandbox.run("audit b").exits(0).never_says("[launchers] ");
    }
}

#[test]
fn python_must_get_the_variable_that_turns_the_users_packages_off() {
    let sandbox = Sandbox::new();
    let is_unset =
        r#"char *getenv(); int main() { char *v = getenv("PYTHONNOUSERSITE"); return !v || !*v; }"#;
    sandbox.compile("b/bin/python3.12", is_unset, "");
    for (before, is_set) in [
        ("PYTHONNOUSERSITE=1\nexec", false),
        ("# export PYTHONNOUSERSITE=1\nexec", false),
        ("export PYTHONNOUSERSITE=\nexec", false),
        ("export PYTHONNOUSERSITE\nexec", false),
        ("export PYTHONNOUSERSITE=1; unset PYTHONNOUSERSITE; exec", false),
        ("PYTHONNOUSERSITE=1 true; exec", false),
        ("PYTHONNOUSERSITE=1; export A PYTHONNOUSERSITE; exec", true),
        ("set -ea; PYTHONNOUSERSITE=1; exec", true),
        ("exec env PYTHONNOUSERSITE=1", true),
        ("PYTHONNOUSERSITE=1", true),
    ] {
        sandbox
            .script("b/bin/serve", &format!("{before} \"${{0%/*}}/python3.12\" -m engine \"$@\""));
        sandbox.try_sh("env -u PYTHONNOUSERSITE b/bin/serve").exits((!is_set).into());
        if is_set {
            sandbox.is_sound("b");
        } else {
            sandbox.is_broken("b", "launchers", "~/.local");
        }
    }
}

#[test]
fn no_text_makes_the_reader_of_scripts_panic() {
    let sandbox = Sandbox::bundle();
    let script =
        "a=\"é$(cd \"${0%/*}\" && pwd)\"'é'\\é`é`; cat <<E\né\nE\nexec -a é ${a:-é}/$é 2>&1";
    for (end, _) in script.char_indices() {
        sandbox.write(&format!("b/start-{end}.sh"), format!("#!/bin/sh\n{}", &script[..end]));
        sandbox.write(&format!("b/end-{end}.sh"), format!("#!/bin/sh\n{}", &script[end..]));
    }
    sandbox.write("b/deep.sh", format!("#!/bin/sh\nexec {}", "\"$(cd ".repeat(2000)));
    sandbox.write("b/long.sh", format!("#!/bin/sh\na=b\n{}", "a=$a$a\n".repeat(100)));
    sandbox.is_sound("b");
}
