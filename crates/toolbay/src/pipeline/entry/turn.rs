//! The calls of one turn of a model, which run in order and share a budget.

use std::sync::Arc;

use futures_util::future::join_all;

use crate::{
    CallResult,
    pipeline::{CallOptions, CallQueue, CallRequest, Pipeline},
};

impl Pipeline {
    pub(crate) async fn call_turn(
        self: &Arc<Self>,
        mut calls: Vec<(CallRequest, CallOptions)>,
    ) -> Vec<Arc<CallResult>> {
        let Some((_, options)) = calls.first() else { return Vec::new() };
        let (identity, sessions) = (options.identity.clone(), &self.calls.trust);
        let is_seen = calls.iter_mut().any(|(request, options)| {
            let tool = self.look_up(request);
            tool.is_some_and(|tool| self.decides_by_trust(&tool, options) || self.shows_stored_trust(&tool))
        });
        // If the store can't say, each call that needs to know asks again.
        let trust = if is_seen { sessions.stored(&identity).await.ok() } else { Some(sessions.known(&identity)) };
        let queue = (calls.len() > 1).then(CallQueue::default);
        let results = join_all(calls.into_iter().map(|(mut request, mut options)| {
            options.place = queue.as_ref().map(CallQueue::take);
            // All start now, so that one can be watched or cancelled while it waits for its place.
            let guard = self.start(&mut request, &mut options);
            async move {
                let result = self.run(guard, &request, &options, trust).await;
                options.release_place();
                result
            }
        }));
        self.fit_turn(results.await, &identity).await
    }
}
