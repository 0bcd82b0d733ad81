"""The rules: each module decides one kind of event, or one kind of move of a run or a step."""
