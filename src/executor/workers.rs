//! Keeps the pool busy with lanes and hands their blocks back in order.
//!
//! Workers never wait for the consumer: they leave when there is no room, and the consumer starts
//! them again. So any number of scans can share a pool, however slowly each is read.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use rayon::ThreadPool;

use super::lane::{Lane, LaneBlock, Lanes, SharedInputs};
use super::task::{Attempt, Task, attempt};
use crate::common::error::Result;
use crate::common::memory;
use crate::common::threads::{ReusePool, guarded, lock};

/// A lane's number, then the block's number in that lane.
type Turn = (usize, usize);

pub(super) struct Finished<T> {
    pub reading: LaneBlock,
    pub runs: Vec<Attempt<T>>,
}

pub(super) struct Workers<T: Task> {
    pub files: SharedInputs,
    pub task: T,
    /// `None` leaves the work to the consumer's thread.
    pool: Option<Arc<ThreadPool>>,
    /// Blocks that may be under way or waiting for the consumer.
    window: usize,
    buffer_bytes: usize,
    buffers: ReusePool<Vec<u8>>,
    state: Mutex<State<T::Output>>,
    changed: Condvar,
}

struct State<T> {
    unopened: Peekable<Lanes>,
    opened: usize,
    /// Open lanes that no thread is reading, each under its next turn.
    idle: BTreeMap<Turn, Lane>,
    finished: BTreeMap<Turn, Result<Finished<T>>>,
    wanted: Turn,
    held: usize,
    running: usize,
    is_stopped: bool,
}

/// What the consumer finds when it looks.
pub(super) enum Next<T> {
    Block(Box<Result<Finished<T>>>),
    NotYet,
    End,
}

impl<T> State<T> {
    fn can_claim(&mut self, window: usize) -> bool {
        let any = !self.idle.is_empty() || self.unopened.peek().is_some();
        // The lane that the consumer waits for has room of its own, or later ones could starve it.
        let is_urgent =
            |turn: &Turn| turn.0 == self.wanted.0 && turn.1 - self.wanted.1 < window.div_ceil(2);
        !self.is_stopped
            && (any && self.held < window || self.idle.keys().next().is_some_and(is_urgent))
    }

    fn claim(&mut self, window: usize) -> Option<(Turn, Lane)> {
        if !self.can_claim(window) {
            return None;
        }
        self.held += 1;
        self.idle.pop_first().or_else(|| {
            self.opened += 1;
            Some(((self.opened - 1, 0), self.unopened.next()?))
        })
    }
}

/// The later ranges of a compressed file yield nothing, and must not use up the window.
fn is_blank<T>(finished: &Result<Finished<T>>) -> bool {
    finished
        .as_ref()
        .is_ok_and(|finished| finished.reading.exit.is_none() && finished.reading.guess.is_none())
}

impl<T: Task> Workers<T> {
    pub fn new(
        files: SharedInputs,
        task: T,
        lanes: Lanes,
        pool: Option<Arc<ThreadPool>>,
        window: usize,
        buffer_bytes: usize,
    ) -> Arc<Self> {
        let state = State {
            unopened: lanes.peekable(),
            opened: 0,
            idle: BTreeMap::new(),
            finished: BTreeMap::new(),
            wanted: (0, 0),
            held: 0,
            running: 0,
            is_stopped: false,
        };
        Arc::new(Self {
            files,
            task,
            pool,
            window,
            buffer_bytes,
            buffers: ReusePool::default(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        })
    }

    pub fn stop(&self) {
        let mut state = lock(&self.state);
        state.is_stopped = true;
        state.idle.clear();
        state.finished.clear();
    }

    pub fn next(self: &Arc<Self>, patience: Duration) -> Next<T::Output> {
        let mut state = lock(&self.state);
        let turn = state.wanted;
        if state.unopened.peek().is_none() && turn.0 == state.opened {
            return Next::End;
        }
        if self.pool.is_some() {
            self.recruit(&mut state);
            let waiting = self
                .changed
                .wait_timeout_while(state, patience, |state| !state.finished.contains_key(&turn));
            state = waiting.unwrap_or_else(PoisonError::into_inner).0;
        } else if let Some((turn, lane)) = state.claim(self.window) {
            drop(state);
            self.take_turn(turn, lane);
            state = lock(&self.state);
        }
        let Some(finished) = state.finished.remove(&turn) else { return Next::NotYet };
        let is_last = finished.as_ref().map_or(true, |finished| finished.reading.is_last);
        state.wanted = if is_last { (turn.0 + 1, 0) } else { (turn.0, turn.1 + 1) };
        state.held -= usize::from(!is_blank(&finished));
        self.recruit(&mut state);
        Next::Block(Box::new(finished))
    }

    /// Starts one more worker if there is work for it. That one then recruits the next.
    fn recruit(self: &Arc<Self>, state: &mut State<T::Output>) {
        let Some(pool) = &self.pool else { return };
        if state.running < pool.current_num_threads() && state.can_claim(self.window) {
            state.running += 1;
            let workers = self.clone();
            pool.spawn(move || workers.work());
        }
    }

    fn work(self: &Arc<Self>) {
        loop {
            let mut state = lock(&self.state);
            let Some((turn, lane)) = state.claim(self.window) else {
                state.running -= 1;
                return;
            };
            self.recruit(&mut state);
            drop(state);
            self.take_turn(turn, lane);
        }
    }

    fn take_turn(self: &Arc<Self>, turn: Turn, mut lane: Lane) {
        let finished = guarded(|| {
            let reading = self.read(&mut lane);
            // Another thread can inflate the next block while this one is decoded.
            if !reading.is_last {
                let mut state = lock(&self.state);
                state.idle.insert((turn.0, turn.1 + 1), lane);
                self.recruit(&mut state);
            }
            Ok(self.process(reading))
        });
        let mut state = lock(&self.state);
        state.held -= usize::from(is_blank(&finished));
        if !state.is_stopped {
            state.finished.insert(turn, finished);
        }
        if state.wanted == turn {
            self.changed.notify_one();
        }
    }

    pub fn read(&self, lane: &mut Lane) -> LaneBlock {
        lane.read(
            &self.files,
            self.buffers.take().unwrap_or_else(|| memory::zeros(self.buffer_bytes)),
        )
    }

    pub fn process(&self, mut reading: LaneBlock) -> Finished<T::Output> {
        let frames = std::mem::take(&mut reading.block.frames);
        let runs = match reading.exit {
            None if frames.is_empty() => Vec::new(),
            _ => attempt(
                &self.task,
                self.files.view(&reading.block.bytes, &reading.block.segments),
                frames,
                self.files.rules.salvage,
            ),
        };
        if !runs.iter().any(|run| matches!(run, Attempt::Waiting(_))) {
            self.buffers.put(std::mem::take(&mut reading.block.bytes));
        }
        Finished { reading, runs }
    }
}
