//! A device's present table, and the memory behind it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::attach::Attachment;
use super::{At, Request};
use crate::copy::Direction;
use crate::data::Data;
use crate::state::Runtime;

/// A copy lies as far past a multiple of this as its original does, so that all within it is aligned.
const ALIGNMENT: usize = 16;

#[derive(Default)]
pub struct Table {
    /// By their starts on the host. No two overlap.
    blocks: BTreeMap<usize, Block>,
    /// How many of the declared module variables it has been given.
    pub declared: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Life {
    /// Until both reference counts are zero.
    Counted,
    /// As long as its variable's.
    Declared,
    /// In the program's own device memory, until that unmaps it.
    Mapped,
}

pub struct Block {
    pub host: Range<usize>,
    pub device: usize,
    pub life: Life,
    /// The reference counts of the constructs, and of `enter data`.
    pub structured: usize,
    pub dynamic: usize,
    /// By where on the host each pointer is.
    pub attachments: BTreeMap<usize, Attachment>,
    /// What made it, and where.
    pub origin: (Request, Option<usize>),
}

impl Block {
    pub fn address_of(&self, host: usize) -> usize {
        self.device.wrapping_add(host.wrapping_sub(self.host.start))
    }

    pub fn contains(&self, range: &Range<usize>) -> bool {
        self.host.start <= range.start && range.end <= self.host.end
    }

    pub fn is_unused(&self) -> bool {
        self.life == Life::Counted && self.structured == 0 && self.dynamic == 0
    }
}

impl Table {
    pub fn block(&self, start: usize) -> Option<&Block> {
        self.blocks.get(&start)
    }

    pub fn block_mut(&mut self, start: usize) -> Option<&mut Block> {
        self.blocks.get_mut(&start)
    }

    /// From the highest down.
    pub fn overlapping(&self, range: &Range<usize>) -> impl Iterator<Item = &Block> + use<'_> {
        let start = if range.is_empty() { usize::MAX } else { range.start };
        self.blocks.range(..range.end).rev().map(|(_, block)| block).take_while(move |block| block.host.end > start)
    }

    pub fn containing(&self, range: &Range<usize>) -> Option<&Block> {
        self.overlapping(range).next().filter(|block| block.contains(range))
    }

    pub fn all(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values()
    }
}

fn padded(host: &Range<usize>) -> usize {
    (host.start % ALIGNMENT + host.len()).next_multiple_of(256)
}

impl Runtime {
    /// Adds a block, in new memory unless a `device` address is given.
    pub(super) fn insert(
        &self,
        table: &mut Table,
        at: At,
        host: Range<usize>,
        request: &Request,
        life: Life,
        device: Option<usize>,
    ) {
        self.acc.is_used.store(true, Ordering::Release);
        let device = device.unwrap_or_else(|| {
            let allocated = self.allocate(padded(&host));
            let what = if allocated.is_ok() {
                String::new()
            } else {
                format!("allocating {} bytes for `{}`", host.len(), request.shown())
            };
            self.ensure(at.site, &what, allocated) + host.start % ALIGNMENT
        });
        let origin = (request.clone(), at.site);
        table.blocks.insert(
            host.start,
            Block { host, device, life, structured: 0, dynamic: 0, attachments: BTreeMap::new(), origin },
        );
    }

    pub(super) fn remove(&self, table: &mut Table, at: At, start: usize) {
        let Some(block) = table.blocks.remove(&start).filter(|it| it.life != Life::Mapped) else { return };
        // The next owner of the memory may be on another queue.
        let finished = self.lane_at(at).finish();
        if at.site.is_some() {
            self.ensure(at.site, "waiting for the device", finished);
        }
        self.free_idle(block.device - start % ALIGNMENT);
    }

    /// Copies host data to or from its place in a block. Pointers that are attached keep their values on both sides.
    pub(super) fn exchange(&self, at: At, block: &Block, request: &Request, direction: Direction) {
        let (data, name) = (&request.part, request.mention.map_or("", |it| it.name.as_str()));
        let (span, copy) = (data.span(), Data { address: block.address_of(data.address), ..data.clone() });
        let attached = block.attachments.range(..span.end).filter(|(holder, it)| *holder + it.bytes.len() > span.start);
        let pointers: Vec<_> = attached.map(|(&holder, it)| (Data::bytes_at(holder, it.bytes.len()), it)).collect();
        let kept: Vec<_> = pointers.iter().map(|(pointer, _)| pointer.host_bytes()).collect();
        let moved = self.transfer(Some((at.origin(), name)), self.lane_at(at), data, &copy, direction);
        self.ensure(at.site, "this copy", moved);
        for ((pointer, attachment), kept) in pointers.iter().zip(kept) {
            match direction {
                Direction::ToDevice => self.patch(at, block, pointer.address, &attachment.bytes),
                Direction::ToHost => self.write(at.site.unwrap_or_default(), pointer, &kept),
            }
        }
    }

    /// Stores bytes in the copy of a host address.
    pub(super) fn patch(&self, at: At, block: &Block, host: usize, bytes: &[u8]) {
        let [from, to] =
            [bytes.as_ptr() as usize, block.address_of(host)].map(|address| Data::bytes_at(address, bytes.len()));
        self.ensure(at.site, "this copy", self.transfer(None, self.lane_at(at), &from, &to, Direction::ToDevice));
    }
}
