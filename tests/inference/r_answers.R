# Writes r_answers.json for test_against_r.py:  Rscript r_answers.R > r_answers.json
# It needs the packages MASS and sandwich. The table is that of `study` there.
library(MASS)
library(sandwich)

n <- 240
state <- 2024
uniform <- function() vapply(1:n, function(i) (state <<- (16807 * state) %% 2147483647) / 2147483647, 0)
d <- data.frame(age = 20 + floor(50 * uniform()), smokes = as.numeric(uniform() < 0.4))
d$town <- factor(c("north", "north", "south", "west")[1 + floor(4 * uniform())])
d$weight <- 1 + 5 * uniform()
d$count <- 1 + floor(3 * uniform())
d$clinic <- 1 + floor(8 * uniform())
d$exposure <- uniform() - 0.5
score <- 0.04 * (d$age - 45) + d$smokes + 0.7 * (d$town == "west")
d$ill <- as.numeric(score + qlogis(uniform()) > 0.5)
d$grade <- factor(findInterval(score + qlogis(uniform()), c(-0.5, 0.7, 2)), ordered = TRUE)
d$trials <- 1 + floor(12 * uniform())
d$cases <- floor((d$trials + 1) * plogis(score - 0.5 + qlogis(uniform()) / 2))

answers <- list()
keep <- function(name, ...) for (part in names(list(...))) answers[[paste(name, part)]] <<- c(list(...)[[part]])
errors <- function(covariance) sqrt(diag(covariance))
fit <- function(formula, ...) {
  do.call(glm, list(formula, data = d, control = list(epsilon = 1e-14, maxit = 100), ...))
}

m <- fit(ill ~ age + smokes + town, family = binomial)
keep("logit", coef = coef(m), std_err = errors(vcov(m)), aic = AIC(m), bic = BIC(m), deviance = deviance(m))
for (type in c("HC0", "HC1", "HC3")) keep(type, std_err = errors(vcovHC(m, type)))
clustered <- errors(vcovCL(m, d$clinic, type = "HC1"))
keep("cluster", std_err = clustered, p_value = 2 * pt(-abs(coef(m) / clustered), 7))
keep("profile", conf_int = t(suppressMessages(confint(profile(m, del = 0.05, maxsteps = 100)))))
keep("town", wald = coef(m)[4:5] %*% solve(vcov(m)[4:5, 4:5], coef(m)[4:5]))
test <- anova(fit(ill ~ age + smokes, family = binomial), m, test = "LRT")
keep("town", lr = test$Deviance[2], lr_p_value = test$`Pr(>Chi)`[2])

m <- fit(ill ~ age + smokes + town, family = quasibinomial, weights = d$weight)
keep("sampling", coef = coef(m), std_err = errors(sandwich(m)))
keep("sampling cluster", std_err = errors(vcovCL(m, d$clinic, type = "HC1")))
keep("sampling HC3", std_err = errors(vcovHC(m, "HC3")))
m <- fit(ill ~ age + smokes + town, family = binomial, weights = d$count)
keep("counts", coef = coef(m), std_err = errors(vcov(m)), aic = AIC(m))

m <- fit(cbind(cases, trials - cases) ~ age + smokes + town + offset(exposure), family = binomial)
keep("trials", coef = coef(m), std_err = errors(vcov(m)), aic = AIC(m), bic = BIC(m), deviance = deviance(m))
keep("trials", lr_statistic = m$null.deviance - deviance(m))
for (type in c("HC1", "HC3")) keep(paste("trials", type), std_err = errors(vcovHC(m, type)))
keep("trials cluster", std_err = errors(vcovCL(m, d$clinic, type = "HC1")))

# polr's Hessian comes from differences, whose steps must suit the columns.
control <- list(reltol = 1e-15, maxit = 1000, ndeps = rep(1e-6, 7))
for (link in c("logit", "probit", "cloglog")) {
  method <- if (link == "logit") "logistic" else link
  m <- polr(grade ~ age + smokes + town, d, method = method, Hess = TRUE, control = control)
  keep(paste("ordinal", link), coef = c(coef(m), m$zeta), std_err = errors(vcov(m)), aic = AIC(m))
}
m <- polr(grade ~ age + smokes + town, d, Hess = TRUE, control = control)
keep("ordinal HC0", std_err = errors(sandwich(m)))
m <- polr(grade ~ age + smokes + town + offset(exposure), d, weights = count, Hess = TRUE, control = control)
keep("ordinal offset", coef = c(coef(m), m$zeta), std_err = errors(vcov(m)), aic = AIC(m))

lines <- sprintf('  "%s": [%s]', names(answers), vapply(answers, function(x) toString(signif(x, 10)), ""))
cat("{\n", paste(lines, collapse = ",\n"), "\n}\n", sep = "")
