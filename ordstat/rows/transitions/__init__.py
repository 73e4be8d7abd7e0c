"""A long table of visits, read as each subject's steps from one state to the next."""
