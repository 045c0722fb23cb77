//! The calls of one turn of a model, which run in order and share a budget.

use std::sync::Arc;

use futures_util::future::{BoxFuture, join_all};

use crate::{
    CallResult, Identity,
    pipeline::{CallOptions, CallQueue, CallRequest, Pipeline, boxed},
};

impl Pipeline {
    /// Boxed for the same reason as [`Pipeline::call`].
    pub(crate) fn call_turn(
        self: &Arc<Self>,
        mut calls: Vec<(CallRequest, CallOptions)>,
    ) -> BoxFuture<'_, Vec<Arc<CallResult>>> {
        boxed(|| async move {
            let Some((_, options)) = calls.first() else { return Vec::new() };
            let identity = options.identity.clone();
            let results = if let [(request, options)] = &mut calls[..] {
                let guard = self.start(request, options);
                vec![self.run(guard, request, options, None).await]
            } else {
                Box::pin(self.call_in_order(calls, &identity)).await
            };
            self.fit_turn(results, &identity).await
        })
    }

    async fn call_in_order(
        self: &Arc<Self>,
        mut calls: Vec<(CallRequest, CallOptions)>,
        identity: &Identity,
    ) -> Vec<Arc<CallResult>> {
        let sessions = &self.calls.trust;
        let is_seen = calls.iter_mut().any(|(request, options)| {
            let tool = self.look_up(request);
            tool.is_some_and(|tool| self.decides_by_trust(&tool, options) || self.shows_stored_trust(&tool))
        });
        // If the store can't say, each call that needs to know asks again.
        let trust = if is_seen { sessions.stored(identity).await.ok() } else { Some(sessions.known(identity)) };
        let queue = CallQueue::default();
        let results = calls.into_iter().map(|(mut request, mut options)| {
            options.place = Some(queue.take());
            // All start now, so that one can be watched or cancelled while it waits for its place.
            let guard = self.start(&mut request, &mut options);
            async move {
                let result = self.run(guard, &request, &options, trust).await;
                options.release_place();
                result
            }
        });
        join_all(results).await
    }
}
