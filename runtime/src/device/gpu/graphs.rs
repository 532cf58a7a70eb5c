//! A GPU's graphs.

use cudarc::driver::sys::{CUstreamCaptureMode, CUstreamCaptureStatus};

use super::Gpu;
use crate::device::{Capture, Device, Executable, Graph, Graphs, Stream, Update};
use crate::error::{Error, Result};

impl Graphs for Gpu {
    fn begin_capture(&self, stream: Stream) -> Result<()> {
        self.enter()?;
        // The stricter modes would forbid the runtime's own calls, such as its reading of earlier launches' times.
        driver!(cuStreamBeginCapture_v2(stream as _, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED))
    }

    fn capture(&self, stream: Stream) -> Result<Capture> {
        self.enter()?;
        // Every launch on a stream asks, so the simpler question comes first.
        let (mut status, mut number) = (CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE, 0);
        driver!(cuStreamIsCapturing(stream as _, &mut status))?;
        if status == CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
            return Ok(Capture::None);
        }
        let (graph, nodes, count) = (std::ptr::null_mut(), std::ptr::null_mut(), std::ptr::null_mut());
        driver!(cuStreamGetCaptureInfo_v2(stream as _, &mut status, &mut number, graph, nodes, count))?;
        Ok(match status {
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE => Capture::None,
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_ACTIVE => Capture::Active(number),
            CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_INVALIDATED => Capture::Invalidated,
        })
    }

    fn end_capture(&self, stream: Stream) -> Result<Graph> {
        self.enter()?;
        let mut graph = std::ptr::null_mut();
        driver!(cuStreamEndCapture(stream as _, &mut graph)).map(|()| graph as usize)
    }

    fn create_graph(&self) -> Result<Graph> {
        self.enter()?;
        query!(cuGraphCreate(0)).map(|graph| graph as usize)
    }

    fn nodes(&self, graph: Graph) -> Result<Vec<usize>> {
        self.enter()?;
        let mut count = 0;
        driver!(cuGraphGetNodes(graph as _, std::ptr::null_mut(), &mut count))?;
        let mut nodes = vec![0_usize; count];
        if count > 0 {
            driver!(cuGraphGetNodes(graph as _, nodes.as_mut_ptr().cast(), &mut count))?;
        }
        Ok(nodes)
    }

    fn destroy_graph(&self, graph: Graph) -> Result<()> {
        self.enter()?;
        driver!(cuGraphDestroy(graph as _))
    }

    fn instantiate(&self, graph: Graph) -> Result<Executable> {
        self.enter()?;
        query!(cuGraphInstantiateWithFlags(graph as _, 0)).map(|executable| executable as usize)
    }

    fn update(&self, executable: Executable, graph: Graph) -> Result<Update> {
        self.enter()?;
        let mut update = Update::default();
        match driver!(cuGraphExecUpdate_v2(executable as _, graph as _, (&raw mut update).cast())) {
            Ok(()) | Err(Error::GRAPH_UPDATE_FAILURE) => Ok(update),
            Err(error) => Err(error),
        }
    }

    fn upload(&self, executable: Executable, stream: Stream) -> Result<()> {
        self.enter()?;
        driver!(cuGraphUpload(executable as _, stream as _))
    }

    fn launch_graph(&self, executable: Executable, stream: Stream) -> Result<()> {
        self.enter()?;
        driver!(cuGraphLaunch(executable as _, stream as _))
    }

    fn destroy_executable(&self, executable: Executable) -> Result<()> {
        self.enter()?;
        driver!(cuGraphExecDestroy(executable as _))
    }
}
