//! Makes the device's copy of a pointer or allocatable component point to the device's copy of its data.

use smallvec::SmallVec;

use super::table::Table;
use super::{At, Request, request};
use crate::data::Data;
use crate::state::Runtime;

pub struct Attachment {
    count: usize,
    /// What the device has in the pointer's place.
    pub bytes: Vec<u8>,
}

/// gfortran's descriptor of an array, or the address of a scalar.
fn pointer(holder: usize, rank: usize) -> Data {
    Data::bytes_at(holder, if rank == 0 { 8 } else { 40 + 24 * rank })
}

impl Runtime {
    /// Gives whether anything was attached, which takes both the object and the data on the device.
    pub(super) fn attach(&self, table: &mut Table, at: At, request: &Request) -> bool {
        let Some(pointer) = request.holder.map(|holder| pointer(holder, request.whole.dims.len())) else {
            return false;
        };
        let Some(object) = table.containing(&pointer.span()).map(|block| block.host.start) else { return false };
        let (whole, part) = (&request.whole, request.extent());
        let target = table.containing(&part).or_else(|| table.overlapping(&request::extent(whole)).next());
        let address = match target {
            Some(block) => block.address_of(whole.address),
            None if whole.address != 0 && self.is_reachable(at.site, whole.address) => whole.address,
            None => return false,
        };
        let mut bytes = pointer.with_bytes(SmallVec::<[u8; 256]>::from_slice);
        bytes[..8].copy_from_slice(&address.to_ne_bytes());
        let Some(block) = table.block_mut(object) else { return false };
        match block.attachments.get_mut(&pointer.address).filter(|it| it.bytes[..] == bytes[..]) {
            Some(attachment) => attachment.count += 1,
            None => {
                self.patch(at, block, pointer.address, &bytes);
                block.attachments.insert(pointer.address, Attachment { count: 1, bytes: bytes.into_vec() });
            }
        }
        true
    }

    /// With the last attachment gone, the device's pointer has the host's value again.
    pub(super) fn detach(&self, table: &mut Table, at: At, request: &Request, finalize: bool) {
        let Some(holder) = request.holder else { return };
        let object = table.containing(&(holder..holder + 1)).map(|block| block.host.start);
        let Some(block) = object.and_then(|start| table.block_mut(start)) else { return };
        let Some(attachment) = block.attachments.get_mut(&holder) else { return };
        attachment.count = if finalize { 0 } else { attachment.count - 1 };
        if attachment.count == 0 {
            let own = Data::bytes_at(holder, attachment.bytes.len()).host_bytes();
            block.attachments.remove(&holder);
            self.patch(at, block, holder, &own);
        }
    }
}
