//! The runtime's `undo` and `effects` functions. They belong to no task, since the engine may need them at any time.

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use toolbay::{
    Opaque,
    engine::{Dispatcher, Owner, Undoer},
    store::{Effect, Undo},
};

use super::task::{Port, ask};
use crate::wire::outgoing::{Object, Question};

/// The names that JavaScript has functions for, and the port that reaches those.
pub struct Handlers {
    pub names: HashSet<String>,
    pub port: Arc<Port>,
}

impl Handlers {
    async fn run(&self, owner: &Owner, info: Object, question: impl FnOnce(String) -> Question) -> Result<(), String> {
        let info = info.field("transactionId", &owner.transaction).field("tenantId", &owner.tenant).end();
        ask(&Opaque::new(self.port.clone()), question(info)).await.map(drop).map_err(|failure| failure.thrown.message)
    }
}

#[async_trait]
impl Undoer for Handlers {
    fn knows(&self, kind: &str) -> bool {
        self.names.contains(kind)
    }

    async fn undo(&self, undo: &Undo, owner: &Owner, _action: &Opaque) -> Result<(), String> {
        let (name, payload) = (undo.kind.clone(), undo.payload.clone());
        let question = |info| Question::Handler { table: "undo", name, payload, info };
        self.run(owner, Object::new().field("step", &undo.step), question).await
    }
}

#[async_trait]
impl Dispatcher for Handlers {
    fn knows(&self, channel: &str) -> bool {
        self.names.contains(channel)
    }

    async fn deliver(&self, effect: &Effect, owner: &Owner) -> Result<(), String> {
        let (name, payload) = (effect.channel.clone(), effect.payload.clone());
        let question = |info| Question::Handler { table: "effects", name, payload, info };
        self.run(owner, Object::new().field("key", &effect.key), question).await
    }
}
