import subprocess


def process_table():
    """The id, parent and command line of every live process."""
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True, errors="replace")
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    return [(int(pid), int(parent), "".join(command)) for pid, parent, state, *command in rows if state[0] != "Z"]


def family(root):
    """A process's children and grandchildren."""
    table = process_table()
    children = {pid for pid, parent, _ in table if parent == root}
    return children | {pid for pid, parent, _ in table if parent in children}


def alive(pids):
    return pids & {pid for pid, _, _ in process_table()}
