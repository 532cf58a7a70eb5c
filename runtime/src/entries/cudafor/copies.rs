//! Copies and fills. The addresses tell a copy's direction, so the argument that states it is not read.

use smallvec::SmallVec;

use super::memory::{Pitched, Triple};
use super::{Start, api, bytes_of};
use crate::data::{Argument, Data};
use crate::device::{Area, Planes, Rows, Side};
use crate::error::{Error, Result, require};
use crate::report::Call;
use crate::state::{Runtime, runtime};
use crate::streams::Lane;
use crate::timing::origin_of;

super::entries! {
    both: [cudaMemcpy3D, cudaMemcpy3DAsync, cudaMemset3D],
    fortran: [
        cufo_memcpy = copy::<Argument>,
        cufo_memcpy_bytes = copy::<usize>,
        cufo_memcpy_async = copy_async::<Argument>,
        cufo_memcpy_async_bytes = copy_async::<usize>,
        cufo_memcpy_2d = copy_2d::<Argument>,
        cufo_memcpy_2d_bytes = copy_2d::<usize>,
        cufo_memcpy_2d_async = copy_2d_async::<Argument>,
        cufo_memcpy_2d_async_bytes = copy_2d_async::<usize>,
        cufo_memcpy_peer = copy_peer::<Argument>,
        cufo_memcpy_peer_bytes = copy_peer::<usize>,
        cufo_memcpy_peer_async = copy_peer_async::<Argument>,
        cufo_memcpy_peer_async_bytes = copy_peer_async::<usize>,
        cudaMemcpyToSymbol, cudaMemcpyFromSymbol, cudaMemcpyToSymbolAsync, cudaMemcpyFromSymbolAsync,
        cufo_memset = set::<Argument, Argument>,
        cufo_memset_bytes = set::<usize, i32>,
        cufo_memset_async = set_async::<Argument, Argument>,
        cufo_memset_async_bytes = set_async::<usize, i32>,
        cufo_memset_2d = set_2d::<Argument, Argument>,
        cufo_memset_2d_bytes = set_2d::<usize, i32>,
        cufo_memset_2d_async = set_2d_async::<Argument, Argument>,
        cufo_memset_2d_async_bytes = set_2d_async::<usize, i32>,
    ],
    c: [
        cudaMemcpyAsync, cudaMemcpy2DAsync, cudaMemsetAsync, cudaMemset2DAsync,
        cudaMemcpy = copy::<usize>,
        cudaMemcpy2D = copy_2d::<usize>,
        cudaMemcpyPeer = copy_peer::<usize>,
        cudaMemcpyPeerAsync = copy_peer_async::<usize>,
        cudaMemset = set::<usize, i32>,
        cudaMemset2D = set_2d::<usize, i32>,
    ],
}

/// Rows that begin at `data`. Like their width, their pitch counts elements of the call's destination.
struct Region {
    data: Data,
    pitch: i64,
}

fn region(start: impl Start, pitch: i64) -> Region {
    Region { data: start.data(), pitch }
}

impl Runtime {
    /// Checks that rows of these bytes lie within their allocation, or within the section that `address` has packed.
    fn side(&self, data: &Data, Area { address, pitch, width, height }: Area) -> Result<Side> {
        if pitch < width {
            return Err(Error::INVALID_PITCH);
        }
        let reach =
            pitch.checked_mul(height - 1).and_then(|rows| rows.checked_add(width)).ok_or(Error::INVALID_VALUE)?;
        require(address != 0 && (data.is_contiguous() || reach <= data.bytes()))?;
        let Some(place) = self.reach(address)? else { return Ok(Side { address, pitch, on_device: false }) };
        require(reach <= place.end - place.address).map(|()| Side { address: place.address, pitch, on_device: true })
    }

    /// Counts all that `copy` does as one transfer.
    fn timed_call(
        &self,
        addresses: [usize; 2],
        bytes: usize,
        stream: Option<i64>,
        copy: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (lane, call) =
            (self.lane(stream.unwrap_or(0))?, if stream.is_some() { Call::MemcpyAsync } else { Call::Memcpy });
        let copied = if bytes == 0 { copy() } else { self.timed_copy(origin_of(call), lane, addresses, bytes, copy) };
        if stream.is_none() { self.waited(lane.index, copied) } else { copied }
    }

    /// With no stream, host memory is done with on return.
    fn copy_rows(&self, to: Region, from: Region, width: i64, height: i64, stream: Option<i64>) -> Result<()> {
        let (addresses, bytes) =
            ([to.data.address, from.data.address], bytes_of(&to.data, width.saturating_mul(height))?);
        self.timed_call(addresses, bytes, stream, || self.move_rows([to, from], width, height, Planes::ONE, stream))
    }

    fn move_rows(
        &self,
        [to, from]: [Region; 2],
        width: i64,
        height: i64,
        planes: Planes,
        stream: Option<i64>,
    ) -> Result<()> {
        let (lane, bytes) = (self.lane(stream.unwrap_or(0))?, |elements| bytes_of(&to.data, elements));
        require(width >= 0 && height >= 0)?;
        if width == 0 || height == 0 {
            return Ok(());
        }
        let (width, height) = (bytes(width)?, height as usize);
        let side = |region: &Region, address, plane_height: usize| {
            let height = (planes.depth - 1).saturating_mul(plane_height).saturating_add(height);
            self.side(&region.data, Area { address, pitch: bytes(region.pitch)?, width, height })
        };
        self.with_packed(lane, &to.data, true, |target| {
            self.with_packed(lane, &from.data, false, |source| {
                let (to, from) = (side(&to, target, planes.heights[0])?, side(&from, source, planes.heights[1])?);
                let rows = Rows { to, from, width, height };
                self.copy_for_call(lane, rows, planes, stream.is_some())?;
                // The driver does not wait for a copy between memories that kernels can use, though the host may too.
                let shared = |address| Ok::<_, Error>(self.place_of(address)?.is_some_and(|(_, on_host)| on_host));
                if stream.is_none() && (shared(target)? || shared(source)?) { lane.finish() } else { Ok(()) }
            })
        })
    }

    fn fill_rows(&self, to: Region, element: &[u8], width: i64, height: i64, lane: Lane) -> Result<()> {
        require(width >= 0 && height >= 0)?;
        if width == 0 || height == 0 {
            return Ok(());
        }
        let (pitch, width, height) = (bytes_of(&to.data, to.pitch)?, bytes_of(&to.data, width)?, height as usize);
        self.with_packed(lane, &to.data, true, |address| {
            let side = self.side(&to.data, Area { address, pitch, width, height })?;
            require(side.on_device)?;
            lane.device.fill_area(Area { address: side.address, pitch, width, height }, element, lane.stream)
        })
    }

    /// As CUDA's, it waits only if the host can see the memory.
    fn fill_now(&self, to: Region, element: &[u8], width: i64, height: i64) -> Result<()> {
        let (lane, on_host) = (self.lane(0)?, self.place(to.data.address)?.is_none());
        self.fill_rows(to, element, width, height, lane).and_then(|()| if on_host { lane.finish() } else { Ok(()) })
    }
}

/// The stream of a Fortran call, which may leave it out or, by its kind, give it in the direction's place.
fn stream_of(direction: Option<i64>, stream: Option<&i64>, data: &[&Data]) -> i64 {
    let default = || runtime().stream_for(runtime().current_device(), data.iter().map(|data| data.address));
    stream.copied().or(direction).unwrap_or_else(default)
}

/// A small number is a direction, unless it has a stream's kind and is one that always exists.
fn misplaced_stream(direction: Argument) -> Option<i64> {
    direction.integer().filter(|&number| number > 4 || (number <= 2 && direction.data().element_bytes == 8))
}

extern "C" fn copy<S: Start>(to: S, from: S, count: i64) -> i32 {
    copy_2d(to, count, from, count, count, 1)
}

extern "C" fn copy_async<S: Start>(to: S, from: S, count: i64, direction: Argument, stream: Option<&i64>) -> i32 {
    copy_2d_async(to, count, from, count, count, 1, direction, stream)
}

extern "C" fn cudaMemcpyAsync(to: usize, from: usize, bytes: i64, direction: i32, stream: i64) -> i32 {
    cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, direction, stream)
}

extern "C" fn copy_2d<S: Start>(to: S, to_pitch: i64, from: S, from_pitch: i64, width: i64, height: i64) -> i32 {
    api(|runtime| runtime.copy_rows(region(to, to_pitch), region(from, from_pitch), width, height, None))
}

extern "C" fn copy_2d_async<S: Start>(
    to: S,
    to_pitch: i64,
    from: S,
    from_pitch: i64,
    width: i64,
    height: i64,
    direction: Argument,
    stream: Option<&i64>,
) -> i32 {
    let (to, from) = (region(to, to_pitch), region(from, from_pitch));
    let stream = stream_of(misplaced_stream(direction), stream, &[&to.data, &from.data]);
    api(|runtime| runtime.copy_rows(to, from, width, height, Some(stream)))
}

extern "C" fn cudaMemcpy2DAsync(
    to: usize,
    to_pitch: i64,
    from: usize,
    from_pitch: i64,
    width: i64,
    height: i64,
    _direction: i32,
    stream: i64,
) -> i32 {
    api(|runtime| runtime.copy_rows(region(to, to_pitch), region(from, from_pitch), width, height, Some(stream)))
}

extern "C" fn copy_peer<S: Start>(to: S, to_device: i32, from: S, from_device: i32, count: i64) -> i32 {
    api(|runtime| {
        // The copy comes after both devices' earlier work, and before their later work.
        runtime.numbered(to_device).and(runtime.numbered(from_device))?;
        [to_device, from_device].into_iter().try_for_each(|device| runtime.synchronize(device as usize))?;
        runtime.copy_rows(region(to, count), region(from, count), count, 1, None)?;
        runtime.synchronize(runtime.current_device())
    })
}

extern "C" fn copy_peer_async<S: Start>(
    to: S,
    to_device: i32,
    from: S,
    from_device: i32,
    count: i64,
    stream: i64,
) -> i32 {
    api(|runtime| {
        runtime.numbered(to_device).and(runtime.numbered(from_device))?;
        runtime.copy_rows(region(to, count), region(from, count), count, 1, Some(stream))
    })
}

/// `count` elements of a variable from an offset on.
fn part_of(symbol: Argument, offset: Option<&i64>, count: i64) -> Result<Region> {
    let (data, offset) = (symbol.data(), offset.copied().unwrap_or(0));
    let (skipped, taken) = (bytes_of(&data, offset)?, bytes_of(&data, count)?);
    let room = runtime().reach(data.address)?.map_or(0, |place| place.end - place.address);
    require(data.is_contiguous() && skipped.saturating_add(taken) <= room)?;
    Ok(Region { data: Data { address: data.address + skipped, dims: SmallVec::new(), ..data }, pitch: count })
}

fn to_symbol(symbol: Argument, from: Argument, count: i64, offset: Option<&i64>, stream: Option<i64>) -> i32 {
    api(|runtime| runtime.copy_rows(part_of(symbol, offset, count)?, region(from, count), count, 1, stream))
}

fn from_symbol(to: Argument, symbol: Argument, count: i64, offset: Option<&i64>, stream: Option<i64>) -> i32 {
    api(|runtime| runtime.copy_rows(region(to, count), part_of(symbol, offset, count)?, count, 1, stream))
}

extern "C" fn cudaMemcpyToSymbol(symbol: Argument, from: Argument, count: i64, offset: Option<&i64>) -> i32 {
    to_symbol(symbol, from, count, offset, None)
}

extern "C" fn cudaMemcpyFromSymbol(to: Argument, symbol: Argument, count: i64, offset: Option<&i64>) -> i32 {
    from_symbol(to, symbol, count, offset, None)
}

extern "C" fn cudaMemcpyToSymbolAsync(
    symbol: Argument,
    from: Argument,
    count: i64,
    offset: Option<&i64>,
    _direction: Option<&i32>,
    stream: Option<&i64>,
) -> i32 {
    to_symbol(symbol, from, count, offset, Some(stream_of(None, stream, &[&symbol.data()])))
}

extern "C" fn cudaMemcpyFromSymbolAsync(
    to: Argument,
    symbol: Argument,
    count: i64,
    offset: Option<&i64>,
    _direction: Option<&i32>,
    stream: Option<&i64>,
) -> i32 {
    from_symbol(to, symbol, count, offset, Some(stream_of(None, stream, &[&symbol.data()])))
}

/// One side of `cudaMemcpy3DParms`.
#[repr(C)]
struct Volume {
    array: usize,
    position: Triple,
    memory: Pitched,
}

#[repr(C)]
struct Copy3D {
    from: Volume,
    to: Volume,
    extent: Triple,
}

impl Pitched {
    /// The rows of one plane of an extent that begins at a position.
    fn plane(self, Triple(x, y, z): Triple, Triple(width, height, depth): Triple, plane: usize) -> Result<Region> {
        let fits = |start: usize, length, room| start.checked_add(length).is_some_and(|end| end <= room);
        require(fits(x, width, self.pitch) && ((z, depth) == (0, 1) || fits(y, height, self.height)))?;
        let row = z.wrapping_add(plane).wrapping_mul(self.height).wrapping_add(y);
        Ok(region(self.address.wrapping_add(row.wrapping_mul(self.pitch)).wrapping_add(x), self.pitch as i64))
    }
}

fn copy_3d(copy: Option<&Copy3D>, stream: Option<i64>) -> i32 {
    api(|runtime| {
        let Copy3D { from, to, extent } = copy.ok_or(Error::INVALID_VALUE)?;
        if to.array != 0 || from.array != 0 {
            return Err(Error::NOT_SUPPORTED);
        }
        let bytes = extent.0.saturating_mul(extent.1).saturating_mul(extent.2);
        runtime.timed_call([to.memory.address, from.memory.address], bytes, stream, || {
            let &Triple(width, height, depth @ 1..) = extent else { return Ok(()) };
            let planes = Planes { depth, heights: [to.memory.height, from.memory.height] };
            let [to, from] = [to, from].map(|side| side.memory.plane(side.position, *extent, 0));
            runtime.move_rows([to?, from?], width as i64, height as i64, planes, stream)
        })
    })
}

extern "C" fn cudaMemcpy3D(copy: Option<&Copy3D>) -> i32 {
    copy_3d(copy, None)
}

extern "C" fn cudaMemcpy3DAsync(copy: Option<&Copy3D>, stream: i64) -> i32 {
    copy_3d(copy, Some(stream))
}

/// What a fill stores in each element of data that begins at an `S`.
trait Value<S>: Copy {
    fn element(self, target: S) -> Result<SmallVec<[u8; 24]>>;
}

impl Value<usize> for i32 {
    fn element(self, _target: usize) -> Result<SmallVec<[u8; 24]>> {
        Ok(SmallVec::from_slice(&[self as u8]))
    }
}

impl Value<Argument> for Argument {
    fn element(self, target: Argument) -> Result<SmallVec<[u8; 24]>> {
        let (bytes, to) = (self.bytes(), target.data());
        let real = match bytes.len() {
            _ if !self.is_real() => self.integer().map(|integer| integer as f64),
            4 => bytes.first_chunk().map(|&bits| f32::from_ne_bytes(bits).into()),
            _ => bytes[..].try_into().ok().map(f64::from_ne_bytes),
        };
        Ok(match (self.integer(), real, to.element_bytes) {
            (Some(integer), _, size @ ..=8) if to.is_integer => SmallVec::from_slice(&integer.to_le_bytes()[..size]),
            (_, Some(real), 4) if target.is_real() => SmallVec::from_slice(&(real as f32).to_ne_bytes()),
            (_, Some(real), 8) if target.is_real() => SmallVec::from_slice(&real.to_ne_bytes()),
            // Zero has the same bits in every type.
            _ if bytes.iter().all(|&byte| byte == 0) => SmallVec::from_slice(&[0]),
            (_, None, size) if size == bytes.len() && !to.is_integer && !target.is_real() => bytes,
            _ => return Err(Error::INVALID_VALUE),
        })
    }
}

extern "C" fn set<S: Start, V: Value<S>>(to: S, value: V, count: i64) -> i32 {
    set_2d(to, count, value, count, 1)
}

extern "C" fn set_async<S: Start, V: Value<S>>(to: S, value: V, count: i64, stream: Option<&i64>) -> i32 {
    set_2d_async(to, count, value, count, 1, stream)
}

extern "C" fn cudaMemsetAsync(to: usize, value: i32, bytes: i64, stream: i64) -> i32 {
    set_async(to, value, bytes, Some(&stream))
}

extern "C" fn set_2d<S: Start, V: Value<S>>(to: S, pitch: i64, value: V, width: i64, height: i64) -> i32 {
    api(|runtime| runtime.fill_now(region(to, pitch), &value.element(to)?, width, height))
}

extern "C" fn set_2d_async<S: Start, V: Value<S>>(
    to: S,
    pitch: i64,
    value: V,
    width: i64,
    height: i64,
    stream: Option<&i64>,
) -> i32 {
    api(|runtime| {
        let lane = runtime.lane(stream_of(None, stream, &[&to.data()]))?;
        runtime.fill_rows(region(to, pitch), &value.element(to)?, width, height, lane)
    })
}

extern "C" fn cudaMemset2DAsync(to: usize, pitch: i64, value: i32, width: i64, height: i64, stream: i64) -> i32 {
    set_2d_async(to, pitch, value, width, height, Some(&stream))
}

extern "C" fn cudaMemset3D(memory: Pitched, value: i32, extent: Triple) -> i32 {
    api(|runtime| {
        (0..extent.2).try_for_each(|plane| {
            let rows = memory.plane(Triple(0, 0, 0), extent, plane)?;
            runtime.fill_now(rows, &[value as u8], extent.0 as i64, extent.1 as i64)
        })
    })
}
