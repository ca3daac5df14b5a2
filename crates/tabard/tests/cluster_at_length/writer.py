"""writer.py NAME: holds a lock on /NAME/NAME, and keeps adding numbered records to it.

Once Linux knows that a lock is lost, it fails every write under it. Each line that comes to
/run/NAME-ask is answered at /run/NAME-answer, after a further write. The line "open" also opens a
new file, which a server refuses during grace. The line "stop" ends it, and it prints its count.
"""

import fcntl
import os
import select
import sys

name = sys.argv[1]
questions = os.open(f"/run/{name}-ask", os.O_RDWR)
file = os.open(f"/{name}/{name}", os.O_RDWR | os.O_CREAT)
fcntl.lockf(file, fcntl.LOCK_EX)
count, question = 0, None
while question != b"stop\n":
    question = select.select([questions], [], [], 0.2)[0] and os.read(questions, 16)
    # Several pages, so that they are written unstably and then committed.
    os.write(file, b"%07d\n" % count * 1024)
    os.fsync(file)
    count += 1
    if question == b"open\n":
        os.close(os.open(f"/{name}/{name}-{count}", os.O_RDWR | os.O_CREAT))
    if question:
        with open(f"/run/{name}-answer", "w") as answer:
            answer.write("\n")
print(count)
