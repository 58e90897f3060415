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

/// Keeps a task registered for as long as it lives.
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

/// Calls `start` with interrupts held back, so that none falls between start and registration.
pub fn stop_on_interrupt<T, E>(
    start: impl FnOnce() -> Result<(T, ProcessTree), E>,
) -> Result<(T, ProcessTree, Cleanup), E> {
    let mut tasks = tasks();
    let (started, tree) = start()?;
    tasks.push(Task::Stop(tree));
    Ok((started, tree, Cleanup(Task::Stop(tree))))
}

/// For moving something out of a scratch folder, which Ctrl-C would empty at the same time.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _tasks = tasks();
    work()
}

pub fn install_handler() {
    let installed = ctrlc::set_handler(|| {
        // Held to the end: the main thread waits here rather than report its dying children.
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

/// Ends a tree, by force if it lingers. `reap` collects its root, which until then counts as alive.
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
