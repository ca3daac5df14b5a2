//! `key`, beside OpenSSH's own tool.

use super::workshop::Workshop;

#[test]
fn openssh_reads_the_key_and_verifies_every_statement() {
    let shop = Workshop::new();
    assert_eq!(shop.run("stat -c %a key; echo ${#KEY}"), "600\n52");
    shop.says("cp key before; fails 1 tabard key new key; cmp key before", "File exists");
    let said = shop.run(
        r#"publish dir; tabard key new next; tabard key rotate key next --to repo
        tabard key revoke key --to repo
        for name in key next; do echo "$name $(ssh-keygen -y -f $name)"; done > signers
        csplit -sz repo/root '/^tabard \|BEGIN SSH/' '{*}'
        ssh-keygen -Y verify -f signers -I next -n tabard-root -s xx01 < xx00
        ssh-keygen -Y verify -f signers -I key -n tabard-successor -s xx03 < xx02
        ssh-keygen -Y verify -f signers -I key -n tabard-revocation -s xx05 < xx04"#,
    );
    assert_eq!(said.matches("Good \"tabard-").count(), 3, "{said}");
}

#[test]
fn a_key_from_openssh_signs_with_its_passphrase() {
    let shop = Workshop::new();
    shop.run("rm key; ssh-keygen -q -t ed25519 -a 1 -N 'open sesame' -f key");
    shop.says("fails 1 publish dir < /dev/null", "cannot read its passphrase");
    shop.says("echo open barley | fails 1 publish dir", "passphrase is wrong");
    shop.run(
        "echo open sesame | tabard publish dir --key key --to repo > out
        ADDRESS=$(head -1 out) holds dir",
    );
    shop.says("fails 1 tabard publish dir --key key.pub --to repo", "it is a public key");
    shop.says("rm key*; ssh-keygen -q -t rsa -b 1024 -N '' -f key; fails 1 publish dir", "ssh-rsa");
    shop.says("echo junk > key; fails 1 publish dir", "not a private key");
}

#[test]
fn a_rotated_key_signs_no_more_and_its_address_lives_on() {
    let shop = Workshop::new();
    shop.run("publish dir; tabard key new next; tabard key rotate key next --to repo; holds dir");
    shop.says("fails 1 publish dir", "`key rotate` changes it");
    shop.says("fails 1 tabard key rotate next key --to repo", "make a new one");
    shop.run("echo second > dir/file; mv next key; publish dir; holds dir");
}

#[test]
fn a_revocation_made_in_advance_ends_a_lost_key() {
    let shop = Workshop::new();
    shop.run("publish dir; tabard key revoke key > saved; holds dir; mv key stolen");
    shop.says("tabard key new other; fails 1 tabard key revoke other --to repo", "never signed");
    shop.says("tabard key revoke saved --to repo; fails 1 tabard verify $ADDRESS", "revoked");
    shop.says("fails 1 tabard publish dir --key stolen --to repo", "is revoked");
    shop.run(
        "tabard key rotate stolen other --to repo > out; ADDRESS=$(head -1 out) holds dir
        rm -r state; fails 1 tabard verify $ADDRESS",
    );
}

#[test]
fn keys_revocations_and_addresses_survive_mail() {
    let shop = Workshop::new();
    shop.run(
        r#"mail() { printf '\xef\xbb\xbf%s' "$(sed 's/$/\r/')"; }
        mail < key > mailed; mv mailed key; publish dir
        ADDRESS=${KEY^^}.repo@FILE://$PWD/repo holds dir
        mkdir -p list/revoked; tabard key revoke key | mail > list/revoked/$KEY"#,
    );
    let through_authority = "tabard key new warden
        authority=$(tabard publish list --key warden --to authority | sed -n 1p)
        fails 1 tabard verify $ADDRESS --authority $authority";
    shop.says(through_authority, "is revoked");
    shop.run("rm -r state; tabard key revoke list/revoked/$KEY --to repo");
    shop.says("fails 1 tabard verify $ADDRESS", "is revoked");
}
