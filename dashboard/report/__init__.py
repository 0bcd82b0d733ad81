"""The report of a run or an incident: `subject` picks the runs, `writing` makes a `document`, `formats` renders it."""
