//! A lock for stores that have no locking of their own, namely S3 and GitHub.
//!
//! A run creates an entry, and holds the lock if it then sees no other entry. While it works, it
//! replaces its entry at regular intervals. An entry that stays unchanged therefore belongs to a
//! killed run, and the clocks of two machines are never compared. On the killed run's own machine,
//! the entry expires as soon as its process is gone.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use camino::Utf8Path;

use crate::formats::types::Sha256;
use crate::sys::retry::retrying;
use crate::sys::{Result, ui, variable};

/// The start of each entry's name.
pub const PREFIX: &str = "crossdock-lock-";

/// Stores the entries. A new entry must appear in the very next listing.
pub trait Backend: Sync {
    fn create(&self, name: &str) -> Result<()>;
    fn entries(&self) -> Result<Vec<Entry>>;
    /// Succeeds even if the entry is already gone.
    fn remove(&self, entry: &Entry) -> Result<()>;
}

pub struct Entry {
    /// `<PREFIX><machine>-<process>-<random>-<count>`
    pub name: String,
    /// The backend's own key or ID for the entry.
    pub location: String,
}

struct Lease<'a> {
    backend: &'a dyn Backend,
    /// The start of the name of each of this run's entries.
    holder: String,
    renewal: Duration,
    expiry: Duration,
}

pub fn hold(backend: &dyn Backend, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
    // GitHub allows a token 500 writes an hour.
    Lease::new(backend, Duration::from_secs(60)).hold(work)
}

impl<'a> Lease<'a> {
    fn new(backend: &'a dyn Backend, renewal: Duration) -> Self {
        let machine = this_machine().unwrap_or_else(|| "unknown".to_owned());
        let holder = format!("{PREFIX}{machine}-{}-{:x}-", std::process::id(), random());
        Self { backend, holder, renewal, expiry: 5 * renewal }
    }

    fn hold(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let first = self.acquire()?;
        let (working, ended) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let mut own = first;
                for count in 1.. {
                    if ended.recv_timeout(self.renewal) != Err(RecvTimeoutError::Timeout) {
                        break;
                    }
                    match self.renew(count) {
                        Ok(renewed) => own = renewed,
                        Err(error) => ui::warn(format!("the store's lock may expire: {error}")),
                    }
                }
                if let Err(error) = self.remove(&own) {
                    ui::warn(format!(
                        "cannot release the store's lock, so it stays until it expires: {error}"
                    ));
                }
            });
            let _working = working;
            work()
        })
    }

    /// Waits for the lock, and returns this run's entries. A retried request may have created two.
    fn acquire(&self) -> Result<Vec<Entry>> {
        let mut first_seen = BTreeMap::new();
        let mut pause = Duration::from_millis(50);
        let mut is_free = true;
        loop {
            if is_free {
                retrying(|| self.backend.create(&format!("{}0", self.holder)))?;
            }
            let (own, others) = self.entries()?;
            let (dead, live): (Vec<_>, Vec<_>) = others.into_iter().partition(|entry| {
                let seen = first_seen.entry(entry.name.clone()).or_insert_with(Instant::now);
                is_from_dead_local_process(&entry.name) || seen.elapsed() > self.expiry
            });
            self.remove(&dead)?;
            is_free = live.is_empty();
            if is_free && !own.is_empty() {
                return Ok(own);
            }
            self.remove(&own)?;
            if !is_free && !own.is_empty() {
                let limit = self.expiry.as_secs();
                ui::step(
                    "Waiting",
                    format!(
                        "for another run to finish with the store, or {limit} s if it was killed"
                    ),
                );
            }
            // Back off with jitter, so that two runs which collided do not collide again.
            std::thread::sleep(pause.mul_f64(0.5 + (random() % 1000) as f64 / 1000.0));
            pause = (2 * pause).min(self.renewal / 6);
        }
    }

    fn renew(&self, count: u64) -> Result<Vec<Entry>> {
        let name = format!("{}{count}", self.holder);
        retrying(|| self.backend.create(&name))?;
        let (new, old): (Vec<_>, Vec<_>) =
            self.entries()?.0.into_iter().partition(|entry| entry.name == name);
        self.remove(&old)?;
        Ok(new)
    }

    /// Returns this run's entries, and those of other runs.
    fn entries(&self) -> Result<(Vec<Entry>, Vec<Entry>)> {
        let entries = retrying(|| self.backend.entries())?;
        Ok(entries.into_iter().partition(|entry| entry.name.starts_with(&self.holder)))
    }

    fn remove(&self, entries: &[Entry]) -> Result<()> {
        entries.iter().try_for_each(|entry| retrying(|| self.backend.remove(entry)))
    }
}

fn random() -> u64 {
    RandomState::new().hash_one(0)
}

/// An ID that is shared by all runs which can see each other's processes. `None` if the system does
/// not provide the information.
fn this_machine() -> Option<String> {
    let read = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let processes = std::fs::read_link("/proc/self/ns/pid").ok()?;
    Some(Sha256::key(&(read("random/boot_id")?, read("hostname")?, processes, variable("USER"))))
}

fn is_from_dead_local_process(name: &str) -> bool {
    let mut parts = name.trim_start_matches(PREFIX).split('-');
    let machine = parts.next();
    let process = parts.next().unwrap_or_default();
    machine == this_machine().as_deref() && !Utf8Path::new("/proc").join(process).exists()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Mutex;

    use super::*;

    impl Backend for Mutex<BTreeSet<String>> {
        fn create(&self, name: &str) -> Result<()> {
            self.lock().unwrap().insert(name.to_owned());
            Ok(())
        }

        fn entries(&self) -> Result<Vec<Entry>> {
            let entry = |name: &String| Entry { name: name.clone(), location: name.clone() };
            Ok(self.lock().unwrap().iter().map(entry).collect())
        }

        fn remove(&self, entry: &Entry) -> Result<()> {
            self.lock().unwrap().remove(&entry.location);
            Ok(())
        }
    }

    #[test]
    fn a_killed_runs_entry_expires_and_a_working_runs_does_not() {
        let backend = Mutex::new(BTreeSet::from([format!("{PREFIX}elsewhere-1-1-0")]));
        let renewal = Duration::from_millis(200);
        let inside = Mutex::new(());
        std::thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let lease = Lease::new(&backend, renewal);
                    let mut work = || {
                        let _alone = inside.try_lock().expect("no other run holds the lock");
                        std::thread::sleep(lease.expiry + 2 * renewal);
                        Ok(())
                    };
                    lease.hold(&mut work).unwrap();
                });
            }
        });
        assert!(backend.lock().unwrap().is_empty());
    }
}
