"""`msr-batch view`: a server on this machine, and a page that shows a run at full resolution."""
