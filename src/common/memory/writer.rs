//! The only way to fill an output buffer.
//!
//! Buffers are cut from pages that may still hold an earlier result. So a writer only ever appends,
//! and its buffer is handed on only if it has reached the end.
//!
//! ```text
//! [ values written so far | stale bytes, which no reader may see ]
//!                         ^ filled
//! ```

use bytemuck::Pod;

use super::copy::Copier;
use crate::common::threads;

/// Below this many bytes, handing parts to other threads costs more than it saves.
const WORTH_SHARING: usize = 256 << 10;

pub(crate) struct BufferWriter<'a, T> {
    slots: &'a mut [T],
    filled: usize,
    copier: Copier,
}

impl<T: Pod + Send> BufferWriter<'_, T> {
    /// Has `fill` write all of `slots`, and panics if it leaves any.
    pub(super) fn fill(slots: &mut [T], copier: Copier, fill: impl FnOnce(&mut BufferWriter<T>)) {
        let mut writer = BufferWriter { slots, filled: 0, copier };
        fill(&mut writer);
        assert_eq!(writer.filled, writer.slots.len(), "a buffer was not filled");
    }

    #[inline]
    pub fn push(&mut self, value: T) {
        self.slots[self.filled] = value;
        self.filled += 1;
    }

    #[inline]
    pub fn extend(&mut self, values: impl Iterator<Item = T>) {
        let pairs = self.slots[self.filled..].iter_mut().zip(values);
        self.filled += pairs.fold(0, |count, (slot, value)| {
            *slot = value;
            count + 1
        });
    }

    #[inline(always)]
    pub fn repeat(&mut self, value: T, count: usize) {
        let rest = &mut self.slots[self.filled..];
        // Writing too far, to be overwritten next, is cheaper than branching on a small count.
        match rest.first_chunk_mut::<24>() {
            Some(window) if count <= 24 => window.fill(value),
            _ => rest[..count].fill(value),
        }
        self.filled += count;
    }

    /// Appends the values whose bytes are `pieces`, end to end.
    pub fn extend_from_bytes<'p>(&mut self, pieces: impl Iterator<Item = &'p [u8]>) {
        let out = bytemuck::cast_slice_mut(&mut self.slots[self.filled..]);
        self.filled += self.copier.join(pieces, out) / size_of::<T>();
    }

    /// For a vector kernel, which writes from the start of the free slots and returns how many
    /// values it made. Test builds poison the slots first, so a kernel that claims too many shows.
    pub fn extend_with(&mut self, kernel: impl FnOnce(&mut [T]) -> usize) {
        self.filled += kernel(&mut self.slots[self.filled..]);
    }

    pub fn written(&mut self) -> &mut [T] {
        &mut self.slots[..self.filled]
    }

    /// Gives each item a writer of its own `length`, which it must fill. Large ones run in parallel.
    pub fn extend_in_parts<I: Sync>(
        &mut self,
        items: &[I],
        length: impl Fn(&I) -> usize,
        fill: impl Fn(&I, &mut BufferWriter<T>) + Sync,
    ) {
        let (copier, total) = (self.copier, items.iter().map(&length).sum::<usize>());
        let mut rest = &mut self.slots[self.filled..][..total];
        let parts = items.iter().map(|item| {
            let own;
            (own, rest) = std::mem::take(&mut rest).split_at_mut(length(item));
            (item, own)
        });
        let fill = |(item, own)| BufferWriter::fill(own, copier, |out| fill(item, out));
        if items.len() > 1 && total * size_of::<T>() >= WORTH_SHARING {
            threads::map(parts.collect(), fill);
        } else {
            parts.for_each(fill);
        }
        self.filled += total;
    }
}

#[cfg(test)]
mod tests {
    use crate::common::memory::Memory;

    #[test]
    #[should_panic(expected = "not filled")]
    fn a_buffer_with_a_slot_left_is_never_made() {
        Memory::Separate.filled(3, |out| out.repeat(7_i32, 2));
    }

    #[test]
    #[should_panic(expected = "not filled")]
    fn nor_is_one_with_a_slot_left_in_a_part() {
        Memory::Separate.filled(4, |out| {
            out.extend_in_parts(&[1, 2], |_| 2, |&count, part| part.repeat(7_i32, count))
        });
    }
}
