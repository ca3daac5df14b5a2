//! Tests that every [`Fs`] must pass. Where the trait is silent, they expect what Linux does.
//!
//! A case takes an empty file system whose root belongs to root and has mode 1777. It acts as root
//! and as a few ordinary users, and panics at the first wrong answer. Timestamps may be coarse.

#![allow(clippy::unwrap_used, reason = "a case reports a failure by panicking")]

mod acls;
mod actor;
mod attributes;
mod data;
mod extents;
mod identity;
mod links;
mod listing;
mod making;
mod opening;
mod permissions;
mod races;
mod renaming;
mod watching;
mod xattrs;

pub use actor::Actor;

use crate::Fs;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub name: &'static str,
    pub run: fn(&dyn Fs),
}

pub const CASES: &[Case] = crate::conformance_tests!(@all table);

/// Makes a module `conformance` with one `#[test]` for each of the [`CASES`].
///
/// Each test evaluates the argument anew. Its value must dereference to the file system, and lives
/// until the test ends: `vfs::conformance_tests!(Box::new(Memory::new(1 << 26)));`
#[macro_export]
macro_rules! conformance_tests {
    (@all $wanted:tt) => {
        $crate::conformance_tests! { @$wanted
            acls {
                a_plain_acl_is_the_mode
                entries_are_sorted_and_get_a_mask
                entries_grant_and_deny_within_the_mask
                only_the_owner_sets_an_acl
                an_acl_keeps_set_group_id_only_for_a_member
                a_default_acl_is_handed_down
                impossible_acls_are_refused
            }
            attributes {
                the_owner_and_root_set_the_mode
                only_root_gives_a_file_away
                the_owner_picks_among_its_own_groups
                a_new_owner_or_group_clears_set_id_bits
                only_a_member_makes_a_file_set_group_id
                only_the_owner_picks_times
                a_writer_may_set_times_to_now
                a_writer_may_set_the_size
                setting_nothing_changes_nothing
                a_wrong_ctime_stops_the_change
                a_symlink_keeps_its_mode_and_spares_its_target
            }
            data {
                reads_append_and_report_the_end
                large_unaligned_writes_read_back
                holes_read_as_zeros
                truncated_data_never_returns
                a_write_reports_its_delta
                every_stability_has_the_same_verifier
                only_regular_files_have_data
                sizes_have_a_limit
                writing_clears_set_id_bits
            }
            extents {
                seeking_finds_data_and_holes
                reserving_takes_space_and_keeps_data
                punching_frees_space_and_keeps_the_size
                a_copy_is_an_unstable_write
                a_long_copy_comes_in_parts
                a_clone_is_whole_or_unsupported
                impossible_ranges_are_refused
                they_take_what_reading_and_writing_take
                changes_clear_set_id_bits
            }
            identity {
                the_root_is_its_own_parent
                lookup_finds_exact_names_only
                lookup_never_follows_a_symlink
                resolve_gives_current_attributes
                ids_survive_renames
                a_removed_id_is_stale_and_never_reused
                an_id_lives_as_long_as_any_name
                made_up_ids_are_stale
                another_drivers_node_is_refused
                the_volume_is_described
            }
            links {
                a_link_is_the_same_file
                a_link_needs_a_free_name
                directories_cannot_be_linked
                a_symlink_is_linked_itself
                removal_takes_any_kind
                only_an_empty_directory_is_removed
                removal_checks_that_the_name_leads_to_the_node
                removal_by_name_checks_the_kind
            }
            listing {
                an_empty_directory_lists_nothing
                each_detail_matches_lookup
                a_declined_entry_is_offered_again
                pages_cover_a_large_directory_once
                cookies_survive_changes
                an_impossible_cookie_is_refused
                listing_takes_read_and_ids_take_search
                the_sink_may_look_names_up
            }
            making {
                every_kind_can_be_made
                only_root_makes_devices
                without_a_mode_a_node_is_private
                attributes_are_set_as_asked
                a_taken_name_is_left_alone
                only_root_makes_files_for_others
                a_foreign_group_is_passed_over
                a_set_group_id_directory_hands_down_its_group
                making_reports_the_directorys_delta
                symlinks_hold_any_bytes_up_to_the_limit
            }
            opening {
                opening_takes_what_reading_and_writing_take
                a_key_names_one_file_for_good
                an_open_file_outlives_its_name
                a_file_that_was_closed_or_is_gone_is_not_kept
            }
            permissions {
                access_follows_the_callers_digit
                root_has_all_rights_but_execute
                others_read_and_write_by_the_mode
                the_owner_always_reads_and_writes
                whoever_may_execute_may_read
                a_directory_must_be_searchable
                names_change_only_in_a_writable_directory
                a_sticky_directory_protects_names
                a_held_node_needs_nothing_of_its_ancestors
                what_a_layer_shows_grants_nothing
            }
            races {
                one_maker_wins_a_name
                nothing_comes_between_before_and_after
            }
            renaming {
                a_rename_reports_both_directories
                a_moved_directory_takes_its_contents
                a_rename_replaces_only_what_it_was_told
                the_source_must_still_lead_to_the_node
                only_like_replaces_like
                a_directory_cannot_move_into_itself
                a_rename_between_names_of_one_file_does_nothing
                moving_a_directory_takes_write_permission_on_it
            }
            watching {
                every_change_to_an_entry_is_heard
                a_file_made_with_its_times_is_heard_by_its_name
                the_bell_rings_and_too_many_events_are_lost
                each_call_takes_the_right_to_list
            }
            xattrs {
                each_edit_does_what_it_says
                no_other_namespace_is_in_reach
                values_follow_the_mode
                only_files_and_directories_have_them
                bad_and_reserved_names_are_refused
            }
        }
    };
    (@name $family:ident $case:ident) => {
        concat!(stringify!($family), "::", stringify!($case))
    };
    (@table $($family:ident { $($case:ident)* })*) => {
        &[$($(Case {
            name: $crate::conformance_tests!(@name $family $case),
            run: $family::$case,
        },)*)*]
    };
    (@tests $($family:ident { $($case:ident)* })*) => {
        $(mod $family {
            $(#[test]
            fn $case() {
                super::super::run_conformance_case($crate::conformance_tests!(@name $family $case));
            })*
        })*
    };
    ($fixture:expr) => {
        fn run_conformance_case(name: &str) {
            let case = $crate::conformance::CASES.iter().find(|case| case.name == name);
            let fixture = $fixture;
            (case.expect("one list makes the cases and the tests").run)(&*fixture);
        }

        mod conformance {
            $crate::conformance_tests!(@all tests);
        }
    };
}
