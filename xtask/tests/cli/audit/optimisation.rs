//! A release is refused if its compile commands have no optimisation.

use crate::support::Sandbox;

#[test]
#[ignore = "needs the cross toolchain"]
fn a_release_with_unoptimised_code_is_refused() {
    for (setting, target) in [
        ("target_compile_options(tiny PRIVATE -O0)", "tiny (such as"),
        ("set(CMAKE_C_FLAGS_RELEASE -DNDEBUG)\nset(CMAKE_CXX_FLAGS_RELEASE -DNDEBUG)", "tiny-cli"),
    ] {
        let sandbox = Sandbox::tiny_with(setting);
        sandbox.release().exits(1).says("compiled with no optimisation").says(target);
        assert!(!sandbox.path(crate::support::project::ARCHIVE).exists());
    }

    // A program that only runs during the build is not shipped.
    let sandbox = Sandbox::tiny_with(
        r#"file(WRITE ${CMAKE_BINARY_DIR}/tool.c "int main(void) { return 0; }")
        add_executable(tool ${CMAKE_BINARY_DIR}/tool.c)
        target_compile_options(tool PRIVATE -O0)
        add_dependencies(tiny tool)"#,
    );
    sandbox.release().exits(0).never_says("optimisation");
}
