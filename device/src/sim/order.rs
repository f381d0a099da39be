//! Happens-before, as vector clocks.
//!
//! Every access to memory is stamped with its agent and the cluster's logical time. A thread
//! has a [`View`]: for each agent, the time up to which that agent's accesses are ordered before
//! the thread's next one. Views are immutable and shared, since all threads that leave a barrier
//! have the same one, so synchronising costs one vector per barrier and not one per thread.

use std::collections::VecDeque;
use std::rc::Rc;

/// Whatever accesses memory in its own order: a thread, a warp executing a collective instruction,
/// or an asynchronous engine.
pub(super) type Agent = u32;

/// Logical time. It starts at 1, so that every view covers time 0.
pub(super) type Time = u32;

/// What is ordered before a thread's next access.
#[derive(Clone, Default)]
pub(super) struct View(Rc<[Time]>);

impl View {
    /// The view that covers one agent up to `time`, and nothing else.
    pub fn of(agent: Agent, time: Time) -> Self {
        Self((0..=agent).map(|index| if index == agent { time } else { 0 }).collect())
    }

    pub fn covers(&self, agent: Agent, time: Time) -> bool {
        covers(&self.0, agent, time)
    }

    fn is(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

pub(super) fn covers(times: &[Time], agent: Agent, time: Time) -> bool {
    time <= times.get(agent as usize).copied().unwrap_or(0)
}

/// Collects what the threads that arrive at a barrier publish.
#[derive(Default)]
pub(super) struct Published {
    times: Vec<Time>,
    /// Threads arrive in runs with the same view, which is merged once.
    last_merged: Option<View>,
}

impl Published {
    pub fn merge(&mut self, view: &View) {
        if self.last_merged.as_ref().is_some_and(|last| last.is(view)) {
            return;
        }
        self.reserve(view.0.len());
        for (time, &other) in self.times.iter_mut().zip(&*view.0) {
            *time = other.max(*time);
        }
        self.last_merged = Some(view.clone());
    }

    pub fn add(&mut self, agent: Agent, time: Time) {
        self.reserve(agent as usize + 1);
        let known = &mut self.times[agent as usize];
        *known = time.max(*known);
    }

    pub fn covers(&self, agent: Agent, time: Time) -> bool {
        covers(&self.times, agent, time)
    }

    pub fn view(&self) -> View {
        View(self.times.as_slice().into())
    }

    pub fn into_times(self) -> Vec<Time> {
        self.times
    }

    fn reserve(&mut self, agents: usize) {
        if self.times.len() < agents {
            self.times.resize(agents, 0);
        }
    }
}

/// Joins views, and remembers the latest results so that threads which shared a view before a wait
/// still share one after it.
#[derive(Default)]
pub(super) struct Joiner {
    recent: VecDeque<[View; 3]>,
}

impl Joiner {
    const REMEMBERED: usize = 32;

    pub fn join(&mut self, own: &View, acquired: &View) -> View {
        let known = self.recent.iter().find(|[a, b, _]| a.is(own) && b.is(acquired));
        if let Some([.., joined]) = known {
            return joined.clone();
        }
        let mut both = Published::default();
        both.merge(own);
        both.merge(acquired);
        let joined = both.view();
        self.recent.truncate(Self::REMEMBERED - 1);
        self.recent.push_front([own.clone(), acquired.clone(), joined.clone()]);
        joined
    }
}
