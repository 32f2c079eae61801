module ninferkit

go 1.26
