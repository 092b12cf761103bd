//! Runs of huge pages from the system. Mapping and zeroing them costs as much as filling them, so
//! a run that is dropped waits a moment to be used again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};

use super::HUGE_PAGE;
use crate::threads::{lock, try_lock};

/// How long an idle run is kept, at least. It is gone within twice that.
const PATIENCE: Duration = Duration::from_millis(500);

/// More than a processor's cache holds.
const CACHE: usize = 64 << 20;

struct Idle {
    /// By size, and then the latest first, which may still be in the cache.
    runs: BTreeMap<(usize, Reverse<Instant>, usize), MmapRaw>,
    /// The process whose thread will release them. A forked child must start its own.
    swept_by: Option<u32>,
}

static IDLE: Mutex<Idle> = Mutex::new(Idle { runs: BTreeMap::new(), swept_by: None });

/// Memory with any contents, which starts at a huge page.
pub(super) struct Pages {
    /// Only `drop` takes it.
    map: Option<MmapRaw>,
    /// Not in the processor's cache. Fresh pages will be, as the system zeroes them on first use.
    is_cold: bool,
}

impl Pages {
    /// At least `size` bytes, and not many more.
    pub fn new(size: usize) -> Option<Self> {
        // One more page leaves room to align the start.
        let mapped = size.checked_next_multiple_of(HUGE_PAGE)?.checked_add(HUGE_PAGE)?;
        if let Some(reused) = reuse(mapped) {
            return Some(reused);
        }
        let map = MmapRaw::from(MmapOptions::new().len(mapped).map_anon().ok()?);
        // Rounded, so that a last page is huge only if much of it is used.
        let huge = (size + HUGE_PAGE * 5 / 8) / HUGE_PAGE * HUGE_PAGE;
        let _ = map.advise_range(Advice::HugePage, map.as_ptr().align_offset(HUGE_PAGE), huge);
        Some(Self { map: Some(map), is_cold: false })
    }

    pub fn is_cold(&self) -> bool {
        self.is_cold
    }

    /// Where they start, and their size.
    pub fn extent(&self) -> (*mut u8, usize) {
        self.map.as_ref().map_or((std::ptr::null_mut(), 0), |map| {
            let start = map.as_mut_ptr();
            (start.wrapping_add(start.align_offset(HUGE_PAGE)), map.len() - HUGE_PAGE)
        })
    }
}

/// If no run fits, as many bytes of others are released, so that idle runs never raise the peak.
fn reuse(size: usize) -> Option<Pages> {
    let mut idle = try_lock(&IDLE)?;
    let fitting = idle.runs.range((size, Reverse(Instant::now()), 0)..).next();
    if let Some((&key, _)) = fitting.filter(|(key, _)| key.0 <= size + size / 4) {
        let is_cold =
            idle.runs.values().take(CACHE / HUGE_PAGE).map(MmapRaw::len).sum::<usize>() >= CACHE;
        return Some(Pages { map: idle.runs.remove(&key), is_cold });
    }
    let (mut released, mut bytes) = (Vec::new(), 0);
    while bytes < size
        && let Some((key, map)) = idle.runs.pop_first()
    {
        bytes += key.0;
        released.push(map);
    }
    drop(idle);
    None
}

impl Drop for Pages {
    fn drop(&mut self) {
        let Some(map) = self.map.take() else { return };
        // SAFETY: this lets the system take the pages back if it runs short, which zeroes those not
        // written since. Nothing refers to them any more, and their next user writes before it reads.
        let is_reclaimable = unsafe { map.unchecked_advise(UncheckedAdvice::Free) }.is_ok();
        let Some(mut idle) = try_lock(&IDLE).filter(|_| is_reclaimable) else { return };
        let process = Some(std::process::id());
        let sweeper = std::thread::Builder::new().name("tfarrow-memory".into());
        if idle.swept_by == process || sweeper.spawn(sweep).is_ok() {
            idle.swept_by = process;
            idle.runs.insert((map.len(), Reverse(Instant::now()), map.as_ptr().addr()), map);
        }
    }
}

/// Runs until nothing is idle.
fn sweep() {
    loop {
        std::thread::sleep(PATIENCE);
        let mut idle = lock(&IDLE);
        let old: Vec<_> =
            idle.runs.extract_if(.., |key, _| key.1.0.elapsed() >= PATIENCE).collect();
        let is_done = idle.runs.is_empty();
        idle.swept_by.take_if(|_| is_done);
        drop(idle);
        drop(old);
        if is_done {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_runs_are_released_and_the_sweeper_leaves() {
        let pages = Pages::new(3 * HUGE_PAGE + 1).unwrap();
        assert_eq!((pages.extent().0.addr() % HUGE_PAGE, pages.extent().1), (0, 4 * HUGE_PAGE));
        drop(pages);
        let is_swept = || {
            std::thread::sleep(PATIENCE / 4);
            let idle = lock(&IDLE);
            idle.runs.is_empty() && idle.swept_by.is_none()
        };
        assert!((0..1000).any(|_| is_swept()));
    }
}
