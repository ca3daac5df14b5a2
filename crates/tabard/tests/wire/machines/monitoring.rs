//! Both kinds of tenant are watched alike.

use testkit::{Node, binary_under_test};

use super::board;
use crate::monitoring::FLAG;
use crate::monitoring::tenants::assert_is_watched;
use crate::site::TABARD;

for_both_kinds!(metrics_health_locks_and_top_reach_it);

fn metrics_health_locks_and_top_reach_it(kind: &str) {
    let mut node = Node::new(binary_under_test(TABARD));
    node.args = format!("{} {}", Node::flags_for_machines(), FLAG.join(" "));
    node.restart();
    board(&node, kind, "--allow 192.0.2.1");
    assert_is_watched(&node);
}
