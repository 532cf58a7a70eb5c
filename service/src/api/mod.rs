//! The gRPC edge. The proto files say what each call promises.

mod admin;
mod jobs;
mod watch;
mod workers;

use std::sync::Arc;

pub use admin::AdminApi;
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
pub use jobs::JobsApi;
use tonic::{Response, Status};
pub use workers::WorkersApi;

use crate::{
    Service,
    error::{Error, Result},
    gate::Caller,
    wakeups::Subscription,
};

type Reply<T> = std::result::Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, std::result::Result<T, Status>>;

fn required<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| Error::Invalid(format!("the request has no {name}")))
}

impl Service {
    /// The call stays open while the stream does, and ends if its token does.
    fn reply_with<T: Send + 'static>(
        self: &Arc<Self>,
        caller: Caller,
        stream: impl Stream<Item = Result<T>> + Send + 'static,
    ) -> Reply<Replies<T>> {
        let service = self.clone();
        let checked = async_stream::try_stream! {
            for await item in stream {
                service.check_again(&caller).await?;
                yield item?;
            }
        };
        Ok(Response::new(checked.map_err(|error: Error| error.into()).boxed()))
    }

    /// Waits a while for a wake-up, and tells whether one came. A stopping service sends its waiting callers away.
    pub(crate) async fn wait_for(&self, subscription: &mut Subscription) -> Result<bool> {
        self.stopping.run_until_cancelled(subscription.wait()).await.ok_or(Error::Stopping)
    }
}
