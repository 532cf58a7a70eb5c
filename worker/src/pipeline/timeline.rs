//! Gathers a program's timeline from its reports, which may say anything.

use std::collections::BTreeMap;

use cufo_compiler::Manifest;
use cufo_proto::v1;
use cufo_runtime::report::{Activity, MOST_SPANS, Spans, Track};
use prost::Message;

use crate::wire;

/// For all activities together, whose texts are the manifest's but whose number is the program's choice.
const MAX_ACTIVITY_BYTES: usize = 8 << 20;

#[derive(Default)]
pub struct Timeline {
    message: v1::Timeline,
    tracks: BTreeMap<Track, u32>,
    activities: BTreeMap<Activity, u32>,
    activity_bytes: usize,
}

impl Timeline {
    pub fn add(&mut self, Spans { kinds, spans, left_out }: Spans, manifest: &Manifest) {
        self.message.left_out = self.message.left_out.saturating_add(left_out);
        for [kind, start, duration, bytes] in spans {
            let kind = kinds.get(kind as usize).filter(|_| self.message.bytes.len() < MOST_SPANS);
            let Some((track, activity)) =
                kind.and_then(|&(track, activity)| Some((track, self.index(activity, manifest)?)))
            else {
                self.message.left_out = self.message.left_out.saturating_add(1);
                continue;
            };
            let message = &mut self.message;
            let track = *self.tracks.entry(track).or_insert_with(|| {
                message.tracks.push(v1::Track { device: track.device, stream: track.stream });
                message.tracks.len() as u32 - 1
            });
            message.track_indices.push(track);
            message.activity_indices.push(activity);
            message.start_nanoseconds.push(start);
            message.duration_nanoseconds.push(duration);
            message.bytes.push(bytes);
        }
    }

    fn index(&mut self, activity: Activity, manifest: &Manifest) -> Option<u32> {
        if let Some(&index) = self.activities.get(&activity) {
            return Some(index);
        }
        let described = wire::activity(activity, manifest).filter(|_| self.activity_bytes < MAX_ACTIVITY_BYTES)?;
        self.activity_bytes += described.encoded_len();
        self.message.activities.push(described);
        Some(*self.activities.entry(activity).or_insert(self.message.activities.len() as u32 - 1))
    }

    pub fn encode(&self) -> Vec<u8> {
        self.message.encode_to_vec()
    }
}
