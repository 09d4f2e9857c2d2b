"""The classify, recommend and skills tasks, behind one contract."""
