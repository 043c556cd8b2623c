//! The time of a recording, in nanoseconds since it began.

use std::sync::atomic::{AtomicU64, Ordering};

#[cfg(not(target_os = "linux"))]
use libc::CLOCK_MONOTONIC as ROUGH;
#[cfg(target_os = "linux")]
use libc::CLOCK_MONOTONIC_COARSE as ROUGH;

pub struct Clock {
    start: u64,
    /// What [`Clock::now`] last gave.
    last: AtomicU64,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            start: read(libc::CLOCK_MONOTONIC),
            last: AtomicU64::new(0),
        }
    }

    pub fn now(&self) -> u64 {
        let now = read(libc::CLOCK_MONOTONIC) - self.start;
        self.last.store(now, Ordering::Relaxed);
        now
    }

    /// The kernel's last tick or the last exact reading, whichever is later. It is far cheaper.
    pub fn roughly_now(&self) -> u64 {
        let tick = read(ROUGH).saturating_sub(self.start);
        tick.max(self.last.load(Ordering::Relaxed))
    }
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec::default();
    // SAFETY: `time` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
