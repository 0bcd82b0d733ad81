"""`afterlog doctor`: checks that only read, and that go on when one of them finds something broken."""
