use std::sync::Arc;

use weir_context::query::{Order, Selection};
use weir_context::{Entity, Store};

#[derive(Debug, Clone, Copy)]
pub(crate) struct Page {
    pub offset: usize,
    pub limit: usize,
    pub is_counted: bool,
}

impl Page {
    /// Its items, and how many there are in all. Unless it is counted, that goes only one past its end.
    pub fn of<T>(self, mut all: impl Iterator<Item = T>) -> (Vec<T>, usize) {
        let skipped = all.by_ref().take(self.offset).count();
        let items: Vec<_> = all.by_ref().take(self.limit).collect();
        let total = skipped + items.len() + all.take(if self.is_counted { usize::MAX } else { 1 }).count();
        (items, total)
    }

    /// A scan may be long, so other requests move to another thread meanwhile.
    pub fn of_entities(self, store: &Store, selection: &Selection, order: Option<Order>) -> (Vec<Arc<Entity>>, usize) {
        tokio::task::block_in_place(|| match order {
            Some(order) => self.of(order.sort(store.select(selection), &|id| store.get(id)).into_iter()),
            None => self.of(store.select(selection)),
        })
    }
}
