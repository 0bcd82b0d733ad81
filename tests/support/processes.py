import subprocess


def process_table():
    """The id, parent and command line of every live process."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace")
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    # A zombie that still has threads ("Zl") still holds its sockets and locks.
    live = (row for row in rows if row[2][0] != "Z" or "l" in row[2])
    return [(int(pid), int(parent), "".join(command)) for pid, parent, _, *command in live]


def family(root):
    """A process's children and grandchildren."""
    table = process_table()
    children = {pid for pid, parent, _ in table if parent == root}
    return children | {pid for pid, parent, _ in table if parent in children}


def alive(pids):
    return pids & {pid for pid, _, _ in process_table()}
