//! What each clause does to the present table.

use std::ops::Range;
use std::sync::atomic::Ordering;

use cufo_compiler::manifest::Action;
use cufo_compiler::{Code, Diagnostic, Severity};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::table::{Block, Life, Table};
use super::{At, Hold, Request, Requests, held, innermost, request};
use crate::copy::Direction;
use crate::data::Data;
use crate::device::Area;
use crate::report::Report;
use crate::state::Runtime;

/// Where the data of a request that wants it on the device is.
enum Found {
    /// In the block that starts here.
    Block(usize),
    /// It needs a block.
    Missing,
    /// It has no elements, or is to stay away.
    Nowhere,
    /// Kernels reach it where it is.
    Reachable,
}

/// Whether it wants its data on the device.
fn enters(action: Action) -> bool {
    use Action::*;
    !matches!(action, Declare { .. } | Exit { .. } | Begin | Update { .. } | Detach { .. } | Look { .. })
}

impl Runtime {
    /// Carries out requests together, so that their order makes no difference, and gives the innermost frame what it
    /// must hold.
    pub(super) fn perform(&self, at: At, offloads: bool, requests: &mut Requests) {
        for request in requests.extract_if(.., |it| matches!(it.action, Action::Declare { everywhere: true, .. })) {
            let initial = matches!(request.action, Action::Declare { copy_in: true, .. })
                .then(|| request.part.host_bytes().into_vec());
            self.acc.declared.lock().push((*request, initial));
            self.acc.declared_count.fetch_add(1, Ordering::Release);
        }
        if !offloads || requests.is_empty() {
            return;
        }
        let table = &mut *self.table(at.site, at.device);
        for request in &*requests {
            if let Action::Exit { finalize, .. } | Action::Detach { finalize } = request.action {
                self.detach(table, at, request, finalize);
            }
        }
        let (mut leaving, mut updates) = (Vec::new(), Vec::new());
        for request in requests.extract_if(.., |it| !enters(it.action)) {
            match request.action {
                Action::Declare { copy_in, .. } => {
                    self.declare(table, at, &request, copy_in.then(|| request.part.host_bytes()).as_deref())
                }
                Action::Exit { copy_out, finalize } => {
                    let Some(block) = self.located(table, at, &request).and_then(|start| table.block_mut(start)) else {
                        continue;
                    };
                    block.dynamic = if finalize { 0 } else { block.dynamic.saturating_sub(1) };
                    leaving.push(Hold { block: Some(block.host.start), request, copy_out, is_attached: false });
                }
                Action::Begin => {
                    let procedure = |site: Option<usize>| site.map(|site| &self.manifest.sites[site].procedure);
                    let stale =
                        table.overlapping(&request.extent()).filter(|it| procedure(it.origin.1) != procedure(at.site));
                    let stale: Vec<_> = stale.filter(|it| it.structured == 0).map(|it| it.host.start).collect();
                    stale.into_iter().for_each(|start| self.remove(table, at, start));
                }
                Action::Update { .. } => updates.push(request),
                _ => {}
            }
        }
        self.settle(table, at, &leaving);
        self.enter(table, at, requests);
        updates.iter().for_each(|request| self.update(table, at, request));
    }

    pub(super) fn declare(&self, table: &mut Table, at: At, request: &Request, initial: Option<&[u8]>) {
        let extent = request.extent();
        if extent.is_empty() || table.containing(&extent).is_some() || self.is_reachable(at.site, extent.start) {
            return;
        }
        let stale: Vec<_> = table.overlapping(&extent).map(|block| block.host.start).collect();
        stale.into_iter().for_each(|start| self.remove(table, at, start));
        self.insert(table, at, extent.clone(), request, Life::Declared, None);
        let Some(block) = table.block(extent.start) else { return };
        match initial {
            Some(bytes) => self.patch(at, block, extent.start, bytes),
            None => self.zero(at, block),
        }
    }

    fn zero(&self, at: At, block: &Block) {
        let lane = self.lane_at(at);
        self.ensure(
            at.site,
            "clearing device memory",
            lane.device.fill_area(Area::linear(block.device, block.host.len()), &[0], lane.stream),
        );
    }

    fn enter(&self, table: &mut Table, at: At, requests: &mut Requests) {
        let found: SmallVec<[_; 64]> = requests.iter().map(|request| self.find_copy(table, at, request)).collect();
        // Data that overlaps other data that is missing too shares a block with it.
        let mut missing: Vec<_> = requests
            .iter()
            .zip(&found)
            .filter(|(_, found)| matches!(found, Found::Missing))
            .map(|(it, _)| &**it)
            .collect();
        missing.sort_by_key(|request| (request.extent().start, std::cmp::Reverse(request.extent().end)));
        let mut groups: Vec<(Range<usize>, Vec<&Request>)> = Vec::new();
        for request in missing {
            match groups.last_mut().filter(|(range, _)| request.extent().start < range.end) {
                Some((range, members)) => {
                    range.end = range.end.max(request.extent().end);
                    members.push(request);
                }
                None => groups.push((request.extent(), vec![request])),
            }
        }
        for (range, members) in groups {
            self.insert(table, at, range.clone(), members[0], Life::Counted, None);
            let Some(block) = table.block(range.start) else { continue };
            if members
                .iter()
                .any(|it| matches!(it.action, Action::Hold { zero: true, .. } | Action::Enter { zero: true, .. }))
            {
                self.zero(at, block);
            }
            let copied = members.iter().filter(|it| {
                matches!(
                    it.action,
                    Action::Hold { copy_in: true, .. } | Action::Enter { copy_in: true, .. } | Action::Use { .. }
                )
            });
            copied.for_each(|request| self.exchange(at, block, request, Direction::ToDevice));
        }
        for (mut request, found) in requests.drain(..).zip(&found) {
            let block = match *found {
                Found::Block(start) => Some(start),
                Found::Missing => table.containing(&request.extent()).map(|block| block.host.start),
                Found::Nowhere | Found::Reachable => None,
            };
            let is_dynamic = matches!(request.action, Action::Enter { .. } | Action::Attach { held: false });
            if let Some(block) = block.and_then(|start| table.block_mut(start)) {
                *if is_dynamic { &mut block.dynamic } else { &mut block.structured } += 1;
            }
            let is_attached = self.attach(table, at, &request);
            if !is_dynamic && (is_attached || !matches!(found, Found::Reachable)) {
                let copy_out =
                    matches!(request.action, Action::Hold { copy_out: true, .. } | Action::Use { copy_out: true, .. });
                if let Found::Reachable = found {
                    request.whole.clear();
                }
                innermost(|frame| frame.lists.holds.push(Hold { request, block, copy_out, is_attached }));
            } else {
                innermost(|frame| frame.lists.keep([request]));
            }
        }
    }

    fn find_copy(&self, table: &Table, at: At, request: &Request) -> Found {
        let (extent, whole) = (request.extent(), &request.whole);
        if matches!(request.action, Action::Attach { .. }) {
            return Found::Reachable;
        } else if let Some(block) = table.containing(&extent) {
            return Found::Block(block.host.start);
        } else if whole.address != 0 && self.is_reachable(at.site, whole.address) {
            return Found::Reachable;
        } else if extent.is_empty() {
            // Device code may still ask for its bounds, or whether it is allocated.
            return table
                .overlapping(&request::extent(whole))
                .next()
                .map_or(Found::Nowhere, |block| Found::Block(block.host.start));
        }
        let overlapping: SmallVec<[_; 2]> = table.overlapping(&extent).take(2).collect();
        match (request.action, &overlapping[..]) {
            (Action::DevicePointer, _) => self.refuse(
                at.site,
                format!("`{}` is in a `deviceptr` clause, but is host data", request.shown()),
                None,
            ),
            (Action::Use { exact, must_be_present, is_stated, .. }, _) => {
                let stated = held(whole, at.device);
                let block = stated.iter().flatten().find_map(|&start| table.block(start?));
                match (block.or(overlapping.first().copied()), stated) {
                    (Some(block), _)
                        if (exact && !request.ends_in(&block.host)) || (overlapping.len() > 1 && !is_stated) =>
                    {
                        self.partly_present(at, request, block)
                    }
                    (Some(block), stated) => {
                        if stated.is_none() && !is_stated {
                            self.warn_of_part(at, request, block);
                        }
                        Found::Block(block.host.start)
                    }
                    (None, Some(_)) if is_stated => Found::Nowhere,
                    (None, _) if must_be_present => self.absent(at, request),
                    (None, _) if request::is_open(&request.part) => {
                        let message = format!(
                            "`{}` is of assumed size, and how much of it to copy cannot be told",
                            request.shown()
                        );
                        self.refuse(at.site, message, Some("name the section in a data clause"))
                    }
                    (None, _) => {
                        if request::is_open(whole) && !exact {
                            self.warn_once(at, request, || {
                                format!(
                                    "`{}` is copied, though this assumed-size array may end sooner",
                                    request.shown()
                                )
                            });
                        }
                        Found::Missing
                    }
                }
            }
            (Action::NoCreate, []) => Found::Nowhere,
            (Action::Present, []) => self.absent(at, request),
            (_, []) => Found::Missing,
            (_, [block, ..]) => self.partly_present(at, request, block),
        }
    }

    /// The block that has all of a request's data. If one has only some of it, the program ends.
    pub(super) fn located(&self, table: &Table, at: At, request: &Request) -> Option<usize> {
        let block = table.overlapping(&request.extent()).next()?;
        Some(if block.contains(&request.extent()) { block.host.start } else { self.partly_present(at, request, block) })
    }

    fn update(&self, table: &Table, at: At, request: &Request) {
        let Action::Update { to_device, if_present } = request.action else { return };
        match self.located(table, at, request).and_then(|start| table.block(start)) {
            Some(block) => {
                self.exchange(at, block, request, if to_device { Direction::ToDevice } else { Direction::ToHost })
            }
            None if if_present || request.extent().is_empty() => {}
            // Managed data needs no copy, but the program counts on the wait.
            None if self.is_reachable(at.site, request.part.address) => {
                self.ensure(at.site, "this update", self.lane_at(at).finish())
            }
            None => self.absent(at, request),
        }
    }

    pub(super) fn let_go(&self, at: At, holds: &[Hold]) {
        let (table, mut has_unused) = (&mut *self.table(at.site, at.device), false);
        for hold in holds {
            if hold.is_attached {
                self.detach(table, at, &hold.request, false);
            }
            if let Some(block) = hold.block.and_then(|start| table.block_mut(start)) {
                block.structured = block.structured.saturating_sub(1);
                has_unused |= block.is_unused();
            }
        }
        if has_unused {
            self.settle(table, at, holds);
        }
    }

    /// Copies out of the blocks that nothing refers to any more, and removes them.
    fn settle(&self, table: &mut Table, at: At, holds: &[Hold]) {
        let unused =
            |table: &Table, hold: &Hold| hold.block.filter(|&start| table.block(start).is_some_and(Block::is_unused));
        for hold in holds.iter().filter(|it| it.copy_out) {
            if let Some(block) = unused(table, hold)
                .and_then(|start| table.block(start))
                .filter(|it| it.contains(&hold.request.extent()))
            {
                self.exchange(at, block, &hold.request, Direction::ToHost);
            }
        }
        for hold in holds {
            unused(table, hold).into_iter().for_each(|start| self.remove(table, at, start));
        }
    }

    pub(super) fn absent(&self, at: At, request: &Request) -> ! {
        let message =
            format!("`{}` ({} bytes) is not present on device {}", request.shown(), request.extent().len(), at.device);
        self.refuse(at.site, message, Some("put it there first, with a data clause or `enter data`"))
    }

    /// What a block holds, and which statement put it there.
    fn described(&self, block: &Block) -> String {
        let (request, site) = &block.origin;
        let place =
            site.map(|site| &self.manifest.sites[site].location).map(|it| format!(", from {}:{}", it.file, it.line));
        format!("`{}` ({} bytes{})", request.shown(), block.host.len(), place.unwrap_or_default())
    }

    fn partly_present(&self, at: At, request: &Request, block: &Block) -> ! {
        let (wanted, bytes) = (request.shown(), request.extent().len());
        let message =
            format!("`{wanted}` ({bytes} bytes) is only partly present: the device has {}", self.described(block));
        self.refuse(
            at.site,
            message,
            Some("a section must lie within one that is on the device, or apart from all of them"),
        )
    }

    fn warn_of_part(&self, at: At, request: &Request, block: &Block) {
        self.warn_once(at, request, || {
            format!(
                "of `{}` the device has only {}, and nothing checks that this construct stays within it",
                request.shown(),
                self.described(block)
            )
        });
    }

    fn warn_once(&self, at: At, request: &Request, message: impl FnOnce() -> String) {
        static WARNED: Mutex<Vec<(Option<usize>, &str)>> = Mutex::new(Vec::new());
        let (mut warned, name) = (WARNED.lock(), (at.site, request.mention.map_or("", |it| it.name.as_str())));
        if !warned.contains(&name) {
            let location = at.site.map(|site| self.manifest.sites[site].location.clone());
            let warning = Diagnostic::new(Severity::Warning, Code::Runtime, message())
                .with_hint("name the section in a data clause");
            self.report(&Report::Diagnostic(Diagnostic { location, ..warning }));
            warned.push(name);
        }
    }

    /// The device's address for a request's data: its own where that is none of the frame's business.
    pub fn device_address(&self, request: &Request) -> Option<usize> {
        let (at, whole) = (innermost(|frame| frame.at), &request.whole);
        if !self.offloads() || whole.address == 0 {
            return Some(whole.address);
        }
        let table = self.table(at.site, at.device);
        let block = held(whole, at.device).into_iter().flatten().find_map(|start| table.block(start?));
        match block.or_else(|| table.overlapping(&request.extent()).last()) {
            Some(block) => Some(block.address_of(whole.address)),
            None if request.extent().is_empty() || self.is_reachable(at.site, whole.address) => Some(whole.address),
            None if request.action == (Action::Look { if_present: true }) => None,
            None => self.absent(at, request),
        }
    }

    /// Copies a scalar's value to or from a buffer. If the scalar is present, that is the device's value.
    pub fn copy_scalar(&self, scalar: &Data, buffer: &Data, direction: Direction) {
        let (at, buffer) = (innermost(|frame| frame.at), Data::bytes_at(buffer.address, scalar.bytes()));
        let table = self.offloads().then(|| self.table(at.site, at.device));
        let present = table
            .as_ref()
            .and_then(|table| table.containing(&scalar.span()))
            .map(|block| block.address_of(scalar.address));
        let site = at.site.unwrap_or_default();
        match (present, direction) {
            (Some(address), _) => {
                let moved = self.transfer(
                    Some((at.origin(), "")),
                    self.lane_at(at),
                    &buffer,
                    &Data::bytes_at(address, scalar.bytes()),
                    direction,
                );
                self.ensure(at.site, "this copy", moved)
            }
            (None, Direction::ToHost) => self.write(site, &buffer, &self.read(site, scalar)),
            (None, Direction::ToDevice) => self.write(site, scalar, &buffer.host_bytes()),
        }
    }

    pub fn is_present(&self, request: &Request) -> bool {
        let extent = request.extent();
        let wanted = extent.start..extent.end.max(extent.start + 1);
        request.whole.address != 0
            && (self.is_host_chosen()
                || self.table(None, self.current_device()).containing(&wanted).is_some()
                || self.is_reachable(None, extent.start))
    }

    pub fn host_address(&self, address: usize) -> usize {
        let table = self.table(None, self.current_device());
        let block = table.all().find(|it| (it.device..it.device + it.host.len()).contains(&address));
        block.map_or(0, |block| block.host.start + (address - block.device))
    }

    /// Makes the program's own device memory the copy of a request's data.
    pub fn map_data(&self, request: &Request, address: usize) {
        let (at, extent) = (innermost(|frame| frame.at), request.extent());
        let table = &mut *self.table(at.site, at.device);
        match self.ensure(at.site, "reaching the data", self.reach(address)) {
            _ if extent.is_empty() || !self.offloads() => {}
            _ if table.overlapping(&extent).next().is_some() => {
                self.refuse(at.site, format!("`{}` is on the device already", request.shown()), None)
            }
            Some(place) if place.address + extent.len() <= place.end => {
                self.insert(table, at, extent, request, Life::Mapped, Some(place.address))
            }
            _ => self.refuse(
                at.site,
                format!("`{}` needs {} bytes of device memory to be mapped to", request.shown(), extent.len()),
                None,
            ),
        }
    }

    pub fn unmap_data(&self, request: &Request) {
        let (at, start) = (innermost(|frame| frame.at), request.whole.address);
        let table = &mut *self.table(at.site, at.device);
        match table.block(start).filter(|it| it.life == Life::Mapped) {
            _ if !self.offloads() => {}
            Some(block) if block.structured == 0 => self.remove(table, at, start),
            Some(_) => self.refuse(at.site, format!("a construct still holds `{}`", request.shown()), None),
            None => self.refuse(at.site, format!("`acc_map_data` has not mapped `{}`", request.shown()), None),
        }
    }
}
