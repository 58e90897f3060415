//! Ctrl-C: stop every process tree that we started, remove scratch folders, and exit.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use camino::{Utf8Path, Utf8PathBuf};

use crate::sys::error::Error;
use crate::sys::platform::ProcessTree;
use crate::sys::ui;

const EXIT_INTERRUPTED: i32 = 130;
const INTERRUPTED: &str = "interrupted; run the same command again to resume";
const GRACE: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
enum Task {
    Stop(ProcessTree),
    Remove(Utf8PathBuf),
}

static TASKS: Mutex<Vec<Task>> = Mutex::new(Vec::new());

fn tasks() -> MutexGuard<'static, Vec<Task>> {
    TASKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A cleanup task for Ctrl-C. Dropping it cancels the task.
pub struct Cleanup(Task);

impl Drop for Cleanup {
    fn drop(&mut self) {
        tasks().retain(|task| *task != self.0);
    }
}

pub fn remove_on_interrupt(path: &Utf8Path) -> Cleanup {
    let task = Task::Remove(path.to_owned());
    tasks().push(task.clone());
    Cleanup(task)
}

/// Calls `start`, and registers its process tree to be stopped on Ctrl-C. The handler is blocked
/// meanwhile, so it cannot miss the new process.
pub fn stop_on_interrupt<T, E>(
    start: impl FnOnce() -> Result<(T, ProcessTree), E>,
) -> Result<(T, ProcessTree, Cleanup), E> {
    let mut tasks = tasks();
    let (started, tree) = start()?;
    tasks.push(Task::Stop(tree));
    Ok((started, tree, Cleanup(Task::Stop(tree))))
}

/// Blocks the Ctrl-C handler during `work`. Use it to move files out of a scratch folder, which the
/// handler would otherwise delete at the same time.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _tasks = tasks();
    work()
}

pub fn install_handler() {
    let installed = ctrlc::set_handler(|| {
        // Keep the lock until exit, so that the main thread blocks and does not report the stopped
        // children as failures.
        let tasks = tasks();
        for task in tasks.iter().rev() {
            match task {
                Task::Stop(tree) => stop(*tree, || {}),
                Task::Remove(path) => drop(std::fs::remove_dir_all(path)),
            }
        }
        ui::log(INTERRUPTED);
        let _ = ui::finish(Some(&Error::cannot_run(INTERRUPTED)));
        std::process::exit(EXIT_INTERRUPTED);
    });
    if let Err(error) = installed {
        ui::warn(format!("Ctrl-C may leave files behind: {error}"));
    }
}

/// Terminates a process tree, and kills it after a grace period. `reap` must wait on the root
/// process, which counts as alive while it is a zombie.
pub fn stop(tree: ProcessTree, reap: impl Fn()) {
    tree.terminate();
    let deadline = Instant::now() + GRACE;
    reap();
    while tree.is_alive() {
        if Instant::now() > deadline {
            return tree.kill();
        }
        thread::sleep(Duration::from_millis(10));
        reap();
    }
}
