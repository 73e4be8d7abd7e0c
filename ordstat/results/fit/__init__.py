"""`Fit`, in `front`, and the functions that its methods call."""
