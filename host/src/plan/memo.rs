//! Remembers recent plans, for making one can take as long as a launch.

use std::cell::RefCell;
use std::hash::Hash;
use std::num::NonZero;
use std::rc::Rc;
use std::thread::LocalKey;

use lru::LruCache;

const CAPACITY: NonZero<usize> = NonZero::new(256).unwrap();

/// The plans of one kind that a thread has used last.
pub(super) struct Memo<K, V>(RefCell<LruCache<K, Rc<V>>>);

impl<K: Hash + Eq, V> Memo<K, V> {
    pub fn new() -> Self {
        Self(RefCell::new(LruCache::new(CAPACITY)))
    }

    /// `plan(key)`. A function pointer can capture nothing, so no plan can depend on more than its key.
    pub fn recall(memo: &'static LocalKey<Self>, key: K, plan: fn(&K) -> V) -> Rc<V> {
        let remembered = memo.try_with(|memo| memo.0.borrow_mut().get(&key).cloned());
        remembered.ok().flatten().unwrap_or_else(|| {
            let plan = Rc::new(plan(&key));
            // A thread that is ending has no memo left.
            _ = memo.try_with(|memo| memo.0.borrow_mut().put(key, plan.clone()));
            plan
        })
    }

    /// Makes `plan` the one that is recalled for `key`.
    pub fn impose(memo: &'static LocalKey<Self>, key: K, plan: V) {
        memo.with(|memo| memo.0.borrow_mut().put(key, Rc::new(plan)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_plans_are_kept() {
        thread_local!(static SQUARES: Memo<usize, usize> = Memo::new());
        let square = |n| Memo::recall(&SQUARES, n, |n| n * n);
        let first = square(3);
        assert!(Rc::ptr_eq(&first, &square(3)));
        (10..10 + CAPACITY.get()).for_each(|n| assert_eq!(*square(n), n * n));
        assert!(!Rc::ptr_eq(&first, &square(3)) && *square(3) == 9);
    }
}
