//! Graphs, and what the runtime must remember while one is captured: its work and the memory that it may use.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::device::{Capture, Stream, Update};
use crate::error::Result;
use crate::handles::Handles;
use crate::memory::Freed;
use crate::report::Call;
use crate::state::Runtime;
use crate::timing::{Work, origin_of};

#[derive(Default)]
pub struct Graphs {
    pub graphs: Handles,
    pub executables: Handles,
    state: Mutex<State>,
    /// Written to begin a capture, and read by a wait that would spoil one.
    beginning: RwLock<()>,
}

#[derive(Default)]
struct State {
    captures: Vec<Capturing>,
    /// By the number of a graph or an executable.
    works: BTreeMap<i64, Arc<[Work]>>,
    /// What was freed during a capture, such as a called procedure's device array. The graph still needs it.
    kept: Vec<Freed>,
}

struct Capturing {
    origin: Stream,
    capture: Capture,
    works: Vec<Work>,
}

impl Runtime {
    pub fn begin_capture(&self, stream: i64) -> Result<()> {
        let lane = self.lane(stream)?;
        let _beginning = self.graphs.beginning.write();
        // So that nothing needs to be freed during the capture.
        self.empty_pool(lane.index);
        lane.device.begin_capture(lane.stream)?;
        let capture = lane.device.capture(lane.stream)?;
        self.graphs.state.lock().captures.push(Capturing { origin: lane.stream, capture, works: Vec::new() });
        Ok(())
    }

    pub fn capture_work(&self, capture: Capture, work: Work) {
        let mut state = self.graphs.state.lock();
        state.captures.iter_mut().filter(|it| it.capture == capture).for_each(|it| it.works.push(work.clone()));
    }

    /// Gives the memory back, unless a capture is under way.
    pub fn keep_for_graphs(&self, freed: Freed) -> Option<Freed> {
        let mut state = self.graphs.state.lock();
        if state.captures.is_empty() {
            return Some(freed);
        }
        state.kept.push(freed);
        None
    }

    /// Frees memory of the runtime's own, once no graph is left whose launches may use it.
    pub fn free_after_graphs(&self, freed: Freed) {
        let mut state = self.graphs.state.lock();
        state.kept.push(freed);
        self.release_kept(state);
    }

    /// `None` if a capture is under way.
    pub fn outside_captures<T>(&self, work: impl FnOnce() -> T) -> Option<T> {
        let _beginning = self.graphs.beginning.read();
        let is_clear = self.graphs.state.lock().captures.is_empty();
        is_clear.then(work)
    }

    pub fn end_capture(&self, stream: i64) -> Result<i64> {
        let (device, stream) = self.stream(stream)?;
        let capture = self.devices[device].capture(stream)?;
        let graph = self.devices[device].end_capture(stream);
        let mut state = self.graphs.state.lock();
        // Each thread's own stream has the same handle, and a spoilt capture has no number.
        let ours = |it: &Capturing| it.origin == stream && [it.capture, Capture::Invalidated].contains(&capture);
        let works = state.captures.iter().position(ours).map(|index| state.captures.remove(index).works);
        let number = self.graphs.graphs.add(device, graph?);
        state.works.insert(number, works.unwrap_or_default().into());
        Ok(number)
    }

    pub fn abandon_capture(&self, origin: Stream) {
        self.graphs.state.lock().captures.retain(|it| it.origin != origin);
    }

    fn copy_works(&self, to: i64, from: i64) {
        let works = &mut self.graphs.state.lock().works;
        works.insert(to, works.get(&from).cloned().unwrap_or_default());
    }

    pub fn instantiate(&self, graph: i64) -> Result<i64> {
        let (device, handle) = self.graphs.graphs.get(graph)?;
        let executable = self.with_room(device, || self.devices[device].instantiate(handle))?;
        let number = self.graphs.executables.add(device, executable);
        self.copy_works(number, graph);
        Ok(number)
    }

    pub fn update_executable(&self, executable: i64, graph: i64) -> Result<Update> {
        let ((device, handle), (_, new)) = (self.graphs.executables.get(executable)?, self.graphs.graphs.get(graph)?);
        let update = self.devices[device].update(handle, new)?;
        if update.result == 0 {
            self.copy_works(executable, graph);
        }
        Ok(update)
    }

    /// It is timed as a whole. What it holds is only counted, since no events stand between its nodes.
    pub fn launch_graph(&self, executable: i64, stream: i64) -> Result<()> {
        let ((_, handle), lane) = (self.graphs.executables.get(executable)?, self.lane(stream)?);
        let parts = self.graphs.state.lock().works.get(&executable).cloned().unwrap_or_default();
        let origin = origin_of(Call::GraphLaunch);
        let timed = || self.timed(Work::graph(origin, parts), lane, || lane.device.launch_graph(handle, lane.stream));
        self.checked(None, lane.stream, timed)
    }

    pub fn destroy_graph(&self, graph: i64) -> Result<()> {
        let (device, handle) = self.graphs.graphs.remove(graph)?;
        self.forget_graph(graph);
        self.devices[device].destroy_graph(handle)
    }

    pub fn destroy_executable(&self, executable: i64) -> Result<()> {
        let (device, handle) = self.graphs.executables.remove(executable)?;
        self.forget_graph(executable);
        self.devices[device].destroy_executable(handle)
    }

    fn forget_graph(&self, number: i64) {
        let mut state = self.graphs.state.lock();
        state.works.remove(&number);
        self.release_kept(state);
    }

    fn release_kept(&self, mut state: MutexGuard<State>) {
        if state.captures.is_empty() && self.graphs.graphs.is_empty() && self.graphs.executables.is_empty() {
            let kept = std::mem::take(&mut state.kept);
            drop(state);
            kept.into_iter().for_each(|freed| self.release(freed));
        }
    }
}
