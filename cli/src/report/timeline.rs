//! The timeline in the order in which the page draws and searches it.

use anyhow::{Context, Result, ensure};
use cufo_proto::v1;
use itertools::{Itertools, izip};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeline {
    lanes: Vec<Lane>,
    activities: Vec<Activity>,
    left_out: u64,
}

/// One stream. Each list has an item for each launch or transfer, by its start. Times are in nanoseconds.
#[derive(Default, Serialize)]
struct Lane {
    device: u32,
    stream: u32,
    activities: Vec<u32>,
    /// From the start before, which takes fewer digits.
    steps: Vec<u64>,
    durations: Vec<u64>,
    bytes: Vec<u64>,
}

#[derive(Serialize)]
struct Activity {
    kernel: String,
    direction: &'static str,
    file: String,
    line: u32,
}

impl Timeline {
    pub fn new(timeline: v1::Timeline) -> Result<Self> {
        let v1::Timeline { track_indices, activity_indices, start_nanoseconds, duration_nanoseconds, bytes, .. } =
            timeline;
        let lengths = [
            track_indices.len(),
            activity_indices.len(),
            start_nanoseconds.len(),
            duration_nanoseconds.len(),
            bytes.len(),
        ];
        ensure!(lengths.iter().all_equal(), "its lists differ in length");

        let lane = |track: &v1::Track| Lane { device: track.device, stream: track.stream, ..Lane::default() };
        let mut lanes = timeline.tracks.iter().map(|track| (lane(track), 0)).collect_vec();
        let events = izip!(start_nanoseconds, track_indices, activity_indices, duration_nanoseconds, bytes);
        for (start, track, activity, duration, bytes) in events.sorted_unstable() {
            let (lane, latest) = lanes.get_mut(track as usize).context("it names a stream that it lacks")?;
            ensure!((activity as usize) < timeline.activities.len(), "it names a statement that it lacks");
            lane.activities.push(activity);
            lane.steps.push(start - std::mem::replace(latest, start));
            lane.durations.push(duration);
            lane.bytes.push(bytes);
        }
        let lanes = lanes.into_iter().map(|(lane, _)| lane).filter(|lane| !lane.steps.is_empty());
        let activities = timeline.activities.into_iter().map(|activity| {
            let direction = activity.direction().as_str_name();
            let v1::Location { file, line, .. } = activity.location.unwrap_or_default();
            Activity { kernel: activity.kernel, direction, file, line }
        });
        Ok(Self {
            lanes: lanes.sorted_by_key(|lane| (lane.device, lane.stream)).collect(),
            activities: activities.collect(),
            left_out: timeline.left_out,
        })
    }
}
