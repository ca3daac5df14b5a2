# Checks an SMB share from Windows. Run it twice:
#
#   powershell -ExecutionPolicy Bypass -File windows.ps1 \\server\share
#
# The first run works in a new folder, tabard-acceptance. The second, after signing out or from
# another machine, checks what the server kept, and removes the folder.
param([Parameter(Mandatory = $true)][string]$Share)

$ErrorActionPreference = 'Stop'
$folder = Join-Path (Resolve-Path -LiteralPath $Share).ProviderPath 'tabard-acceptance'
$mark = 'made by the acceptance script'
# Windows PowerShell reads this file in the local code page, so it has only ASCII.
$oddName = "na$([char]0xEF)ve $([char]0x540D)$([char]0x524D) & (more).txt"
$time = [DateTime]::new(2001, 2, 3, 4, 5, 6, [DateTimeKind]::Utc)
$script:failures = 0

function At($name) { Join-Path $folder $name }
function Put($name, $text) { [IO.File]::WriteAllText((At $name), $text) }
function Text($name) { [IO.File]::ReadAllText((At $name)) }
function Same($found, $expected) { if ($found -cne $expected) { throw "expected '$expected', found '$found'" } }
function Refused($action) {
    try { & $action } catch [IO.IOException] { return }
    throw 'it was allowed'
}
function Check($name, $action, [switch]$WindowsOnly) {
    if ($WindowsOnly -and $env:OS -ne 'Windows_NT') { return "skipped  ${name}: not on Windows" }
    try { $null = & $action; "ok       $name" } catch { $script:failures++; "FAILED   ${name}: $_" }
}

function Check-Kept {
    Check 'large file kept' { Same (Get-FileHash -LiteralPath (At 'large')).Hash (Text 'sum') }
    Check 'odd names kept' { Same (Get-ChildItem -LiteralPath $folder -Filter 'na*').Name $oddName }
    Check 'time kept' { Same ([IO.File]::GetLastWriteTimeUtc((At 'dated'))) $time }
    Check 'many files kept' { Same ([IO.Directory]::GetFiles((At 'many')).Count) 300 }
    Check 'attribute kept' -WindowsOnly { Same ([IO.File]::GetAttributes((At 'hidden')).HasFlag([IO.FileAttributes]::Hidden)) $true }
    Check 'stream kept' -WindowsOnly { Same (Get-Content -LiteralPath (At 'text') -Stream note) 'beside' }
}

function Check-Changes {
    Check 'write and append' { Put 'text' 'one'; [IO.File]::AppendAllText((At 'text'), 'two'); Same (Text 'text') 'onetwo' }
    Check 'any letter case' { Same (Text 'TEXT') 'onetwo' }
    Check 'large file' {
        $bytes = [byte[]]::new(8MB)
        [Random]::new().NextBytes($bytes)
        [IO.File]::WriteAllBytes((At 'large'), $bytes)
        Put 'sum' (Get-FileHash -InputStream ([IO.MemoryStream]::new($bytes))).Hash
    }
    Check 'save by replacing' { Put 'a' 'old'; Put 'b' 'new'; [IO.File]::Replace((At 'b'), (At 'a'), (At 'c')); Same (Text 'a') 'new' }
    Check 'odd names' { Put $oddName 'odd' }
    Check 'set time' { Put 'dated' ''; [IO.File]::SetLastWriteTimeUtc((At 'dated'), $time) }
    Check 'many files' { [IO.Directory]::CreateDirectory((At 'many')); 1..300 | ForEach-Object { Put "many/$_" '' } }
    Check 'remove folders' {
        [IO.Directory]::CreateDirectory((At 'x/y'))
        [IO.Directory]::Move((At 'x'), (At 'w'))
        [IO.Directory]::Delete((At 'w'), $true)
        Same (Test-Path -LiteralPath (At 'w')) $false
    }
    Check 'share modes' {
        $file = [IO.File]::Open((At 'text'), 'Open', 'ReadWrite', 'None')
        try { Refused { Text 'text' } } finally { $file.Dispose() }
    }
    Check 'locks' -WindowsOnly {
        $one, $two = 1, 2 | ForEach-Object { [IO.File]::Open((At 'text'), 'Open', 'ReadWrite', 'ReadWrite') }
        try { $one.Lock(0, 1); Refused { $two.Lock(0, 1) } } finally { $one.Dispose(); $two.Dispose() }
    }
    Check 'attribute' -WindowsOnly { Put 'hidden' ''; [IO.File]::SetAttributes((At 'hidden'), 'Hidden') }
    Check 'stream' -WindowsOnly { Set-Content -LiteralPath (At 'text') -Stream note -Value 'beside' }
    Check 'permissions' -WindowsOnly { Same ((Get-Acl -LiteralPath (At 'text')).Sddl -like 'O:S-1-22-1-*') $true }
}

"$([Environment]::OSVersion), PowerShell $($PSVersionTable.PSVersion), $folder"
if ((Test-Path -LiteralPath (At 'mark')) -and (Text 'mark') -eq $mark) {
    Check-Kept
    if ($script:failures -eq 0) { Check 'clean up' { [IO.Directory]::Delete($folder, $true) } }
} else {
    $null = New-Item -ItemType Directory -Path $folder
    Put 'mark' $mark
    Check-Changes
    Check-Kept
    'Now sign out and in, or go to another machine, and run this once more.'
}
"$script:failures failed"
exit [int]($script:failures -gt 0)
