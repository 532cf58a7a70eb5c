//! Wakes the calls that wait for something, on this replica and on the others.
//!
//! A wake-up only saves time. It can be lost, so every waiter also looks again unasked.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::{PgPool, postgres::PgListener};
use tokio::sync::{Notify, watch};

use crate::random;

pub const POLL: Duration = Duration::from_secs(1);
/// Between two notifications of one replica, so that a busy one sends few.
const GAP: Duration = Duration::from_millis(5);
const CHANNEL: &str = "cufo";

pub enum Topic<'a> {
    /// A job was queued.
    Queue,
    /// This job has new events, or a new state.
    Progress(&'a str),
    /// This job was cancelled.
    Cancel(&'a str),
    /// This job has more standard input.
    InputSent(&'a str),
    /// This job has room for more.
    InputRead(&'a str),
}

impl Topic<'_> {
    fn key(&self) -> String {
        match self {
            Self::Queue => "queue".into(),
            Self::Progress(job) => format!("progress/{job}"),
            Self::Cancel(job) => format!("cancel/{job}"),
            Self::InputSent(job) => format!("input-sent/{job}"),
            Self::InputRead(job) => format!("input-read/{job}"),
        }
    }
}

pub struct Wakeups {
    /// Marks this replica's own notifications, which PostgreSQL sends back to it.
    replica: String,
    waiters: Mutex<HashMap<String, watch::Sender<()>>>,
    /// What the other replicas have yet to be told. All that comes during one `NOTIFY` goes in the next.
    unsent: Mutex<HashSet<String>>,
    has_unsent: Notify,
}

/// Take one before looking at the database, so that a change just after the look is not missed.
pub struct Subscription(watch::Receiver<()>);

impl Subscription {
    /// Tells whether a wake-up came.
    pub async fn wait(&mut self) -> bool {
        tokio::time::timeout(POLL, self.0.changed()).await.is_ok()
    }
}

impl Default for Wakeups {
    fn default() -> Self {
        Self { replica: random::<8>(), waiters: Mutex::default(), unsent: Mutex::default(), has_unsent: Notify::new() }
    }
}

impl Wakeups {
    pub fn subscribe(&self, topic: Topic<'_>) -> Subscription {
        Subscription(self.waiters.lock().entry(topic.key()).or_default().subscribe())
    }

    /// Call it after the commit: inside a transaction, `NOTIFY` makes commits wait for each other.
    pub fn wake(&self, topic: Topic<'_>) {
        let key = topic.key();
        self.wake_here(&key);
        self.unsent.lock().insert(format!("{} {key}", self.replica));
        self.has_unsent.notify_one();
    }

    fn wake_here(&self, key: &str) {
        if let Some(waiters) = self.waiters.lock().get(key) {
            waiters.send_replace(());
        }
    }

    pub fn forget_unused_topics(&self) {
        self.waiters.lock().retain(|_, waiters| !waiters.is_closed());
    }

    /// Exchanges wake-ups with the other replicas.
    pub async fn relay(&self, pool: &PgPool) -> Infallible {
        let receive = async {
            loop {
                if let Err(error) = self.listen(pool).await {
                    tracing::debug!("not listening for notifications: {error}");
                    tokio::time::sleep(POLL).await;
                }
            }
        };
        let send = async {
            loop {
                self.has_unsent.notified().await;
                let unsent: Vec<_> = self.unsent.lock().drain().collect();
                let notify = sqlx::query("SELECT pg_notify($1, text) FROM unnest($2::text[]) AS text").bind(CHANNEL);
                notify.bind(unsent).execute(pool).await.ok();
                tokio::time::sleep(GAP).await;
            }
        };
        tokio::select! {
            never = receive => never,
            never = send => never,
        }
    }

    /// Ends when the connection does.
    async fn listen(&self, pool: &PgPool) -> Result<(), sqlx::Error> {
        let mut listener = PgListener::connect_with(pool).await?;
        listener.listen(CHANNEL).await?;
        // For all that was missed until now.
        self.waiters.lock().values().for_each(|waiters| waiters.send_replace(()));
        while let Some(notification) = listener.try_recv().await? {
            if let Some((_, key)) = notification.payload().split_once(' ').filter(|(from, _)| *from != self.replica) {
                self.wake_here(key);
            }
        }
        Ok(())
    }
}
