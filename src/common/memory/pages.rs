//! Runs of huge pages from the system. Mapping and zeroing them costs as much as filling them, so
//! a run that is dropped waits a moment to be used again.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::{Duration, Instant};

use memmap2::{Advice, MmapOptions, MmapRaw};

use super::HUGE_PAGE;
use crate::common::threads::{lock, try_lock};

/// How long an idle run is kept, at least. It is gone within twice that.
const PATIENCE: Duration = Duration::from_millis(500);
const MOST_IDLE: usize = 1 << 30;
/// More than a processor's cache holds.
const CACHE: usize = 64 << 20;

struct Idle {
    /// By size, then the latest first, which may still be in the cache, and then by address.
    runs: BTreeMap<(usize, Reverse<Instant>, usize), MmapRaw>,
    /// Runs that are in use only up to some byte.
    unused_ends: Vec<(Weak<Pages>, usize)>,
    /// The process whose thread will release them. A forked child must start its own.
    swept_by: Option<u32>,
}

static IDLE: Mutex<Idle> =
    Mutex::new(Idle { runs: BTreeMap::new(), unused_ends: Vec::new(), swept_by: None });

impl Idle {
    fn bytes(&self) -> usize {
        self.runs.values().map(MmapRaw::len).sum()
    }
}

/// Memory with any contents, which starts at a huge page.
pub(super) struct Pages {
    /// Only `drop` takes it.
    map: Option<MmapRaw>,
    /// Not in the processor's cache. Fresh pages will be, as the system zeroes them on first use.
    is_cold: bool,
    /// Not used before, so the system has yet to provide them.
    is_fresh: bool,
}

impl Pages {
    /// At least `size` bytes, and not many more.
    pub fn new(size: usize) -> Option<Self> {
        // One more page leaves room to align the start.
        let mapped = size.checked_next_multiple_of(HUGE_PAGE)?.checked_add(HUGE_PAGE)?;
        reuse(mapped).or_else(|| {
            let map = MmapRaw::from(MmapOptions::new().len(mapped).map_anon().ok()?);
            // Rounded, so that a last page is huge only if much of it is used.
            let huge = (size + HUGE_PAGE * 5 / 8) / HUGE_PAGE * HUGE_PAGE;
            let _ = map.advise_range(Advice::HugePage, map.as_ptr().align_offset(HUGE_PAGE), huge);
            Some(Self { map: Some(map), is_cold: false, is_fresh: true })
        })
    }

    /// Maps these bytes in one call. Where there are no huge pages, that saves a fault for each 4 KiB.
    pub fn populate(&self, bytes: Range<usize>) {
        if let Some(map) = self.map.as_ref().filter(|_| self.is_fresh) {
            let (skipped, end) =
                (map.as_ptr().align_offset(HUGE_PAGE), bytes.end.min(self.extent().1));
            let _ =
                map.advise_range(Advice::PopulateWrite, skipped + bytes.start, end - bytes.start);
        }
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

    /// Has the whole pages after the first `used` bytes given back, since an earlier user may have
    /// filled them. That waits for the sweeper, as all of them may be idle again by then.
    ///
    /// # Safety
    /// Nothing may use those bytes while `self` lives.
    pub unsafe fn release_after(self: &Arc<Self>, used: usize) {
        let kept = used.next_multiple_of(HUGE_PAGE);
        if kept < self.extent().1
            && let Some(mut idle) = swept_idle()
        {
            idle.unused_ends.push((Arc::downgrade(self), kept));
        }
    }
}

/// `IDLE`, with a thread that will sweep it.
fn swept_idle() -> Option<MutexGuard<'static, Idle>> {
    let (mut idle, process) = (try_lock(&IDLE)?, Some(std::process::id()));
    if idle.swept_by != process {
        std::thread::Builder::new().name("tfarrow-memory".into()).spawn(sweep).ok()?;
        idle.swept_by = process;
    }
    Some(idle)
}

/// For a map that is on its way into or out of `IDLE`.
fn advise_unused(map: &mut MmapRaw, advice: libc::c_int) -> bool {
    // SAFETY: at worst this zeroes pages that have not been written since. Nothing refers to them,
    // and their next user writes before it reads.
    unsafe { libc::madvise(map.as_mut_ptr().cast(), map.len(), advice) == 0 }
}

/// If no run fits, as many bytes of others are released, so that runs in use and idle runs together
/// never take more than those in use once did.
fn reuse(size: usize) -> Option<Pages> {
    let mut idle = try_lock(&IDLE)?;
    let fitting = idle.runs.range((size, Reverse(Instant::now()), 0)..).next();
    if let Some((&key, _)) = fitting.filter(|(key, _)| key.0 <= size + size / 4) {
        let (is_cold, mut map) = (idle.bytes() >= CACHE, idle.runs.remove(&key)?);
        drop(idle);
        return advise_unused(&mut map, libc::MADV_KEEPONFORK).then(|| Pages {
            map: Some(map),
            is_cold,
            is_fresh: false,
        });
    }
    let (mut released, mut bytes) = (Vec::new(), 0);
    while bytes < size
        && let Some((key, map)) = idle.runs.pop_first()
    {
        bytes += key.0;
        released.push(map);
    }
    // Unmapping is slow, so it waits until the lock is free.
    drop(idle);
    None
}

impl Drop for Pages {
    fn drop(&mut self) {
        let Some(mut map) = self.map.take() else { return };
        // The system may take an idle run back if it runs short, and a forked child gets none of it.
        let may_wait = [libc::MADV_FREE, libc::MADV_WIPEONFORK]
            .into_iter()
            .all(|advice| advise_unused(&mut map, advice));
        if may_wait
            && let Some(mut idle) = swept_idle()
            && idle.bytes() + map.len() <= MOST_IDLE
        {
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
        let (ends, is_done) = (std::mem::take(&mut idle.unused_ends), idle.runs.is_empty());
        idle.swept_by.take_if(|_| is_done);
        drop(idle);
        drop(old);
        for (pages, kept) in
            ends.into_iter().filter_map(|(pages, kept)| Some((pages.upgrade()?, kept)))
        {
            let (start, size) = pages.extent();
            // SAFETY: the range is within the map, and the caller of `release_after` vouched for it.
            unsafe { libc::madvise(start.add(kept).cast(), size - kept, libc::MADV_DONTNEED) };
        }
        if is_done {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait_until_swept() {
        let is_swept = || {
            std::thread::sleep(PATIENCE / 4);
            let idle = lock(&IDLE);
            idle.runs.is_empty() && idle.unused_ends.is_empty() && idle.swept_by.is_none()
        };
        assert!((0..1000).any(|_| is_swept()));
    }

    #[test]
    fn idle_runs_are_released_and_the_sweeper_leaves() {
        let pages = Pages::new(3 * HUGE_PAGE + 1).unwrap();
        assert_eq!((pages.extent().0.addr() % HUGE_PAGE, pages.extent().1), (0, 4 * HUGE_PAGE));
        drop(pages);
        wait_until_swept();
    }

    #[test]
    fn releasing_the_end_of_a_slab_leaves_its_buffers_whole() {
        let mut slab = crate::common::memory::Slab::new(4 * HUGE_PAGE).unwrap();
        let buffer = slab.cut(HUGE_PAGE + 1).unwrap().into_buffer(|bytes| bytes.fill(7));
        drop(slab);
        wait_until_swept();
        assert!(buffer[..] == vec![7; HUGE_PAGE + 1]);
    }
}
