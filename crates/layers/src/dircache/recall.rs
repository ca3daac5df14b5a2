//! Answering from the cache, or filling it.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use vfs::{
    At, Attrs, Caller, Cookie, Cx, Detail, Error, ListSink, Listed, Name, Node, Result, Rights,
};

use super::DirCache;
use super::answers::{Answer, Entry, Facts, Key, Question};

/// The most entries that are kept as one answer.
const MAX_PAGE: usize = 1024;

/// The pin of a node that came from the cache. The source's node is found when it is first needed,
/// so the source still judges every read and change by the file as it is.
struct Recalled {
    real: OnceLock<Node>,
    /// Whom it was recalled for.
    ids: (u32, u32),
}

/// An answer that is kept must be no older than the question. One that a driver had at hand might
/// be from before a change that has already been noted.
fn to_keep<'a>(cx: &Cx<'a>) -> Cx<'a> {
    Cx { in_passing: false, arrived: None, ..*cx }
}

impl DirCache {
    /// The source's node.
    pub(super) fn real<'n>(&self, cx: &Cx, node: &'n Node) -> Result<&'n Node> {
        let Ok(Recalled { real, .. }) = node.pin() else { return Ok(node) };
        if let Some(real) = real.get() {
            return Ok(real);
        }
        let found = self.inner.resolve(cx, &node.id);
        let found = found.inspect_err(|_| self.answers.note_change(&node.attrs))?;
        Ok(real.get_or_init(|| found))
    }

    /// The same for a node that a name is thought to lead to, which it cannot if it is gone.
    pub(super) fn named<'n>(&self, cx: &Cx, node: &'n Node) -> Result<&'n Node> {
        self.real(cx, node)
            .map_err(|error| if error == Error::Stale { Error::Changed } else { error })
    }

    /// The same, where no caller is named.
    pub(super) fn real_for_nobody<'n>(&self, node: &'n Node) -> Result<&'n Node> {
        let Ok(&Recalled { ids: (uid, gid), .. }) = node.pin() else { return Ok(node) };
        self.real(&Cx::new(Caller { uid, gid, groups: &[] }), node)
    }

    pub(super) fn real_at<'a>(&self, cx: &Cx, at: At<'a>) -> Result<At<'a>> {
        Ok(At { dir: self.real(cx, at.dir)?, ..at })
    }

    pub(super) fn may_recall(&self, cx: &Cx) -> bool {
        !self.time.is_zero() && !cx.current
    }

    fn key(&self, cx: &Cx, question: Question) -> Key {
        let Caller { uid, gid, groups } = cx.caller;
        Key { layer: self.number, uid, gid, groups: groups.into(), question }
    }

    fn recall(&self, key: &Key, subject: Option<&Attrs>) -> Option<Arc<Answer>> {
        let (answer, asked) = self.answers.recall(key, subject)?;
        (asked.at.elapsed() < self.time).then_some(answer)
    }

    pub(super) fn node(
        &self,
        cx: &Cx,
        question: impl FnOnce() -> Question,
        dir: Option<&Node>,
        ask: impl FnOnce(&Cx) -> Result<Node>,
    ) -> Result<Node> {
        if !self.may_recall(cx) {
            return ask(cx);
        }
        let key = self.key(cx, question());
        match self.recall(&key, dir.map(|dir| &dir.attrs)).as_deref() {
            Some(Answer::Node(facts)) => {
                let Facts { id, key, attrs, position } = &**facts;
                let pin = Recalled { real: OnceLock::new(), ids: (cx.caller.uid, cx.caller.gid) };
                return Ok(Node::new(*id, *key, *attrs, position.clone(), Arc::new(pin)));
            }
            Some(Answer::Absent) => return Err(Error::NotFound),
            Some(Answer::Rights(_) | Answer::Page { .. }) | None => {}
        }
        let (asked, found) = (self.answers.asking(), ask(&to_keep(cx)));
        match &found {
            // One without a name goes when it is closed, which is no call here.
            Ok(Node { id, key: file, attrs, position, .. }) if attrs.links > 0 => {
                let facts =
                    Facts { id: *id, key: *file, attrs: *attrs, position: position.clone() };
                self.answers.keep(key, Answer::Node(Box::new(facts)), asked);
            }
            Err(Error::NotFound) if dir.is_some() => self.answers.keep(key, Answer::Absent, asked),
            Ok(_) | Err(_) => {}
        }
        found
    }

    /// What is kept rests on a node found since the question was put. An older one may show a mode
    /// that has changed meanwhile, and some sources judge by that.
    pub(super) fn rights(&self, cx: &Cx, node: &Node) -> Result<Rights> {
        let key = self.key(cx, Question::Access(node.id));
        if let Some(Answer::Rights(rights)) = self.recall(&key, Some(&node.attrs)).as_deref() {
            return Ok(*rights);
        }
        let (asked, cx) = (self.answers.asking(), &to_keep(cx));
        let rights = self.inner.access(cx, &self.inner.resolve(cx, &node.id)?)?;
        self.answers.keep(key, Answer::Rights(rights), asked);
        Ok(rights)
    }

    pub(super) fn entries(
        &self,
        cx: &Cx,
        dir: &Node,
        mut after: Cookie,
        detail: Detail,
        sink: ListSink,
    ) -> Result<bool> {
        loop {
            let key = self.key(cx, Question::list(dir.id, after, detail));
            let page = self.recall(&key, Some(&dir.attrs));
            let Some(Answer::Page { entries, is_last }) = page.as_deref() else {
                match self.read_page(cx, key, dir, (after, detail), sink)? {
                    ControlFlow::Continue(next) => after = next,
                    ControlFlow::Break(ended) => return Ok(ended),
                }
                continue;
            };
            for &Entry { ref name, file_id, cookie, attrs, id } in entries {
                let name = Name::new(name)?;
                if sink(&Listed { name, file_id, cookie, attrs, id, next: None }).is_break() {
                    return Ok(false);
                }
                after = cookie;
            }
            if *is_last {
                return Ok(true);
            }
        }
    }

    /// Keeps what `sink` is offered, so that a miss reads no more than it would without the cache.
    /// Returns where to go on, or whether the end was reached.
    fn read_page(
        &self,
        cx: &Cx,
        key: Key,
        dir: &Node,
        (after, detail): (Cookie, Detail),
        sink: ListSink,
    ) -> Result<ControlFlow<bool, Cookie>> {
        let (asked, cx) = (self.answers.asking(), &to_keep(cx));
        let (mut entries, mut next) = (Vec::<Entry>::new(), None);
        let dir = &self.inner.resolve(cx, &dir.id)?;
        let is_last = self.inner.list(cx, dir, after, detail, &mut |entry| {
            if entries.len() == MAX_PAGE {
                next = entries.last().map(|last| last.cookie);
                return ControlFlow::Break(());
            }
            let &Listed { name, file_id, cookie, attrs, id, .. } = entry;
            entries.push(Entry { name: name.as_bytes().into(), file_id, cookie, attrs, id });
            sink(entry)
        })?;
        if is_last || !entries.is_empty() {
            entries.shrink_to_fit();
            self.answers.keep(key, Answer::Page { entries, is_last }, asked);
        }
        Ok(next.map_or(ControlFlow::Break(is_last), ControlFlow::Continue))
    }
}
